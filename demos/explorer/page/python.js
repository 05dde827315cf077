// `ask(question)` gives what `answer` in answers.py says, wherever that runs.

const progress = document.querySelector("progress");
const bytes = Number(progress.dataset.bytes); // of the runtime: export.py fills it in
export const hasServer = bytes === 0;

async function askServer(question) {
  try {
    const response = await fetch(`answer?${question}`, { method: "POST" });
    if (!response.ok) return { error: response.statusText };
    return await response.json();
  } catch {
    throw new Error("The server has gone. Run “tinyres explore” again, and this page goes on.");
  }
}

function startWorker() {
  const worker = new Worker("worker.js", { type: "module" });
  const broken = Promise.withResolvers(); // a failure is final: it ends every question
  const waiting = []; // the worker answers in order
  const fail = (why) => {
    progress.hidden = true;
    worker.terminate();
    broken.reject(new Error(why));
  };
  worker.onerror = () => fail("The file worker.js did not load. It must be sent as JavaScript.");
  worker.onmessage = ({ data }) => {
    progress.hidden = !data.loaded;
    if (data.loaded) progress.value = (0.9 * data.loaded) / bytes; // the rest is for starting it
    else if (data.failure) fail(data.failure);
    else waiting.shift()(JSON.parse(data.json));
  };
  progress.hidden = false;
  return (question) => {
    worker.postMessage(question);
    return Promise.race([broken.promise, new Promise((resolve) => waiting.push(resolve))]);
  };
}

export const ask = hasServer ? askServer : startWorker();
