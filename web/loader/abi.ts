// Numbers of the C API and the weights file. In a file without imports, the minifier inlines these.

export const INVALID_WEIGHTS = 2;
export const OUT_OF_MEMORY = 7;
export const ERROR_BYTES = 8;
export const MAGIC_BYTES = 8;
