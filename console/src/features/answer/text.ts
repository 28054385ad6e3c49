import { defineText } from "@/i18n/text";

export const useText = defineText({
  en: {
    about: "This link answers one request, once.",
    dead: "This link has expired, or is not whole. The request may still be in the console's inbox.",
    loading: "Loading",
    console: "Open in the console",
  },
  zh: {
    about: "此链接只能答复这一个请求，且只能答复一次。",
    dead: "此链接已过期或不完整。该请求可能仍在控制台的收件箱中。",
    loading: "正在加载",
    console: "在控制台中打开",
  },
});
