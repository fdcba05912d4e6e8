type Value = string | number;

/**
 * The options of `kiln compile`, in camel case: `{ precision: "half", dim: { N: 1 } }` is
 * `--precision=half --dim=N=1`. An array repeats its option.
 */
export type CompileOptions = Readonly<
  Record<string, Value | boolean | readonly Value[] | Readonly<Record<string, Value>> | undefined>
>;

export function flagsOf(options: CompileOptions = {}): string[] {
  return Object.entries(options).flatMap(([name, value]) => {
    const flag = `--${name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;
    if (value === undefined || typeof value === "boolean") return value ? [flag] : [];
    if (typeof value !== "object") return [`${flag}=${value}`];
    if (Array.isArray(value)) return value.map((item: Value) => `${flag}=${item}`);
    return Object.entries(value).map(([key, item]) => `${flag}=${key}=${item}`);
  });
}
