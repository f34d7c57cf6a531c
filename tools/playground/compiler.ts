// The page's side of Server.cpp.

export interface Source {
  text: string;
  /** A kernel or instance; "" for the only one. */
  kernel: string;
  fp: string;
}

export interface Compiled {
  /** Empty if there was an error. */
  code: string;
  diagnostics: string;
}

async function post(path: string, { text, kernel, fp }: Source, target: string): Promise<Response> {
  const query = new URLSearchParams({ kernel, fp, target });
  const response = await fetch(`${path}?${query.toString()}`, { method: "POST", body: text }).catch(
    () => {
      throw new Error("`kernelc playground` does not answer: is it still running?");
    },
  );
  if (response.status === 413) throw new Error("the source is larger than the playground's 1 MiB");
  if (!response.ok) throw new Error(await response.text());
  return response;
}

export async function listTargets(): Promise<string[]> {
  return (await (await fetch("/targets")).json()) as string[];
}

export async function compileCode(source: Source, target: string): Promise<Compiled> {
  return (await (await post("/code", source, target)).json()) as Compiled;
}

export async function compileBundle(source: Source, target: string): Promise<ArrayBuffer> {
  return (await post("/bundle", source, target)).arrayBuffer();
}
