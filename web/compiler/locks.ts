// Node has no flock. Here each contender adds a line to the lock's file, and the first that still
// lives holds the lock, until it removes the file.

import type * as Fs from "node:fs";

/** A line that is older belongs to a process whose number has been used again. */
const LONGEST_LIFE = 10 * 60_000;

type Contender = [pid: number, started: number, since: number, id: number];

function isAlive([pid, started, since]: Contender): boolean {
  if (Date.now() - since > LONGEST_LIFE) return false;
  if (pid === process.pid) return Math.abs(started - startOfProcess()) < 1000;
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "EPERM";
  }
}

function startOfProcess(): number {
  return Math.round(Date.now() - 1000 * process.uptime());
}

/** Gives a function that tries once to take the lock on a file. */
export function newLocker(fs: typeof Fs): (file: string) => boolean {
  const id = Math.random();
  const isMine = (contender?: Contender): boolean => contender?.[3] === id;
  const living = (file: string): Contender[] =>
    fs
      .readFileSync(file, "utf8")
      .split("\n")
      .slice(0, -1)
      .map((line) => line.split(" ").map(Number) as Contender)
      .filter((contender) => contender.length === 4 && isAlive(contender));
  return (file) => {
    try {
      if (!living(file).some(isMine)) {
        fs.appendFileSync(file, `${process.pid} ${startOfProcess()} ${Date.now()} ${id}\n`);
      }
      return isMine(living(file)[0]);
    } catch {
      return false; // its holder has just removed it
    }
  };
}
