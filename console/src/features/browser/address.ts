/** The conversation is in the query, where a slash in its id means nothing. */
export const browserPath = (conversation: string) => `/browser?${new URLSearchParams({ conversation })}`;
