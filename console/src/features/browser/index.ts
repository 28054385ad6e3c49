export { browserPath } from "./address";
export { BrowserBar, useBrowser } from "./BrowserBar";
export { useText as useBrowserText } from "./text";
