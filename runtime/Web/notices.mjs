// The licence notices of the npm packages whose code is bundled into kernelc's scripts.

import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

const PACKAGE_FOLDER = /^.*node_modules\/(@[^/]+\/)?[^/]+/;
const LICENCE_NAME = /^(licen[cs]e|copying|notice)([-.].*)?$/i;

function section(folder) {
  const read = (file) => readFileSync(join(folder, file), "utf8").trim();
  const { name, version } = JSON.parse(read("package.json"));
  const files = readdirSync(folder).filter((file) => LICENCE_NAME.test(file));
  const texts = files.sort().map(read).filter(Boolean);
  if (!texts.length) throw new Error(`no notice: ${name} is bundled, and has no licence file`);
  const rule = "=".repeat(80);
  return [`${rule}\n${name} ${version}\n${rule}`, ...texts].join("\n\n");
}

/** `inputs` are the bundled files, relative to `root`. Throws if a package has no notice. */
export function notices(root, inputs) {
  const folders = new Set(inputs.flatMap((file) => PACKAGE_FOLDER.exec(file)?.[0] ?? []));
  const sections = [...folders].sort().map((folder) => section(join(root, folder)));
  const opening = sections.length
    ? "kernelc's scripts hold code from these packages. None of this is a licence for kernelc itself."
    : "kernelc's scripts hold no code from other packages.";
  return [opening, ...sections].join("\n\n") + "\n";
}
