// Builds the page into the folder that is given, by default the one that Go embeds.
// The output depends only on the source and on package-lock.json.
import { copyFileSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";

process.chdir(import.meta.dirname);
const outdir = process.argv[2] ?? "../api/web/static";
rmSync(outdir, { recursive: true, force: true });

const { metafile } = await build({
  absWorkingDir: import.meta.dirname,
  entryPoints: [
    { in: "src/main.tsx", out: "app" },
    { in: "src/styles/index.css", out: "app" },
  ],
  outdir,
  bundle: true,
  minify: true,
  lineLimit: 500,
  format: "esm",
  target: ["chrome123", "firefox120", "safari17.5"],
  legalComments: "none",
  banner: { js: "// Built from web/src. The licences of the libraries in it are in licenses.txt." },
  metafile: true,
});
for (const name of ["index.html", "icon.svg"]) copyFileSync(join("src", name), join(outdir, name));
writeFileSync(join(outdir, "licenses.txt"), licences(Object.keys(metafile.inputs)));

/** Gives the licence and notice of each package that some of the files belong to. */
function licences(files) {
  const folders = new Set(files.flatMap((file) => file.match(/^.*node_modules\/(@[^/]+\/)?[^/]+/)?.[0] ?? []));
  const sections = [...folders].sort().map((folder) => {
    const read = (name) => readFileSync(join(folder, name), "utf8").replaceAll("\r\n", "\n").trim();
    const { name, version } = JSON.parse(read("package.json"));
    const texts = readdirSync(folder).filter((file) => /^(licen[cs]e|notice)/i.test(file));
    if (texts.length === 0) throw new Error(`${name} has no licence file`);
    return `==== ${name} ${version} ====\n\n${texts.sort().map(read).join("\n\n")}\n`;
  });
  return ["Rollcall's web page includes these libraries.\n", ...sections].join("\n");
}
