// biome-ignore-all lint/suspicious/noControlCharactersInRegex: they are what this is about

/** Colours, cursor moves and erasures. Any other sequence can carry text, so it stays and is spelt out. */
const STYLING = /\x1b\[[0-9;:?]{0,40}[A-Za-z]|\x1b\([0B]/g;
const UNFINISHED = /(\x1b(\[[0-9;:?]{0,40}|\()?|\r)$/;

/** Output as plain text. No sequence is obeyed, so nothing that was printed can be hidden or written over. */
export function plain(printed: string, more = false): string {
  return (more ? printed.replace(UNFINISHED, "") : printed).replace(STYLING, "").replace(/\r+\n?/g, "\n");
}
