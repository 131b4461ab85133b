// Writes dist/. Each asset has a hash in its name, so that it can be cached for good.
import { copyFile, readFile, rm, writeFile } from "node:fs/promises";
import { relative } from "node:path";
import { build } from "esbuild";

await rm("dist", { recursive: true, force: true });
const { metafile } = await build({
  entryPoints: ["src/main.tsx"],
  outdir: "dist/assets",
  entryNames: "console-[hash]",
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2023",
  legalComments: "eof",
  metafile: true,
});
const asset = (suffix) =>
  relative(
    "dist",
    Object.keys(metafile.outputs).find((name) => name.endsWith(suffix)),
  );
const page = await readFile("src/index.html", "utf8");
await writeFile("dist/index.html", page.replace("console.js", asset(".js")).replace("console.css", asset(".css")));
await copyFile("src/icon.svg", "dist/icon.svg");
