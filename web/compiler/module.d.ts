// As much as Kiln uses of the script that Emscripten writes.

declare module "kiln-module" {
  export interface FileNode {
    contents: Uint8Array | null;
    usedBytes: number;
  }

  export interface MemoryFiles {
    expandFileStorage: (node: FileNode, capacity: number) => void;
  }

  export interface DiskFiles {
    realPath: (node: FileNode) => string;
    node_ops: { readlink: (node: FileNode) => string };
    stream_ops: { open: (stream: { node: FileNode; flags: number }) => void };
  }

  export interface FileSystem {
    root: FileNode | null;
    ignorePermissions: boolean;
    filesystems: { MEMFS: MemoryFiles; NODEFS: DiskFiles };
    chdir(path: string): void;
    getPath(node: FileNode): string;
    lookupPath(path: string): { node: FileNode };
    mkdirTree(path: string): void;
    mount(type: DiskFiles, options: { root: string }, path: string): void;
    readdir(path: string): string[];
    writeFile(path: string, bytes: Uint8Array, options: { canOwn: boolean }): void;
  }

  export interface Program {
    FS: FileSystem;
    ENV: Record<string, string>;
    _kiln_warm_up_importer(): void;
    callMain(args: string[]): number;
  }

  export default function create(settings: object): Promise<Program>;
}
