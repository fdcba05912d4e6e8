// When a download is tried again. In a file without imports, the minifier inlines these.

export const PARTIAL_CONTENT = 206;
export const PAST_THE_END = 416;
export const FIRST_PAUSE = 250;
export const LONGEST_PAUSE = 8000;
export const LONGEST_TIMER = 1e9;
/** A download that gains one of this many shares of its file has its retries back. */
export const SHARES = 64;
/** Statuses that another request would not change: 4xx, but for timeouts and rate limits. */
export const LASTING = /^4(?!08|16|29)/;
