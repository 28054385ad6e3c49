export { ControlNote, StopToo } from "./cancelling";
export { BackgroundBar, ProcessesDialog, ProcessesOf, showProcesses } from "./lists";
export { ProcessById } from "./ProcessCard";
export { useBackground, useRunning } from "./queries";
export { RecordedResult, useProcessResult } from "./Result";
export { inWords, lookOf, StateTag } from "./standing";
export { useText as useProcessText } from "./text";
