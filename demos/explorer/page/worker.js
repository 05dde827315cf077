// The exported edition: Pyodide runs answers.py, off the page's thread.
//
// Pyodide reports no progress, and waits for ever on a broken file. So every file is downloaded
// and checked here first. Pyodide then gets it from memory, whatever type the host gave it.

const STALL = 30_000; // milliseconds without a byte, after which a download has failed
const TYPES = { mjs: "text/javascript", wasm: "application/wasm" };
let loaded = 0;

async function download(name, size) {
  const fail = (why) => new Error(`The download of runtime/${name} failed: ${why}.`);
  const [stop, chunks] = [new AbortController(), []];
  const wait = () => setTimeout(() => stop.abort(), STALL);
  let response, timer = wait();
  try {
    response = await fetch(`runtime/${name}`, { signal: stop.signal, cache: "no-cache" });
    const write = (chunk) => {
      clearTimeout(timer);
      timer = wait();
      chunks.push(chunk);
      postMessage({ loaded: (loaded += chunk.length) });
    };
    await response.body.pipeTo(new WritableStream({ write }));
  } catch {
    throw fail("the connection broke off");
  }
  const file = new Blob(chunks, { type: TYPES[name.split(".").at(-1)] });
  if (!response.ok) throw fail("the host does not have it");
  if (size && file.size !== size) throw fail("it arrived incomplete or changed");
  return file;
}

async function start(files) {
  self.fetch = async (url) => new Response(files[String(url).split("/").at(-1)]);
  const script = (name) => import(URL.createObjectURL(files[name]));
  const { loadPyodide } = await script("pyodide.mjs");
  const createPyodideModule = (await script("pyodide.asm.mjs")).default;
  const indexURL = new URL("runtime/", location).href;
  const pyodide = await loadPyodide({ indexURL, createPyodideModule });
  const extractDir = pyodide.runPython("import site; site.getsitepackages()[0]");
  for (const name of ["numpy.zip", "tinyres.zip"]) {
    pyodide.unpackArchive(await files[name].arrayBuffer(), "zip", { extractDir });
  }
  return pyodide.pyimport("tinyres.demos.explorer.answers").answer;
}

async function downloadAndStart() {
  const stopped = (error) => {
    console.warn(error);
    throw new Error("Python could not start in this browser. Try a newer one, or close other tabs.");
  };
  const sizes = await new Response(await download("sizes.json")).json().catch(() => {
    throw new Error("The download of runtime/sizes.json failed: it arrived incomplete or changed.");
  });
  const named = async ([name, size]) => [name, await download(name, size)];
  const files = Object.fromEntries(await Promise.all(Object.entries(sizes).map(named)));
  return start(files).catch(stopped);
}

const started = downloadAndStart();
onmessage = async ({ data: question }) => {
  try {
    postMessage({ json: (await started)(question) });
  } catch (error) {
    postMessage({ failure: error.message });
  }
};
