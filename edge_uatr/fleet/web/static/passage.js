// Giving a verdict, and stepping from passage to passage, by mouse or keyboard.
import "./forms.js";
import { warn, write } from "./write.js";

const $ = (selector) => document.querySelector(selector);
const { node, id } = $("#verdict").dataset;
const [label, player] = [$("#verdict input"), $("audio")];
const buttons = [...document.querySelectorAll("#verdict button[data-key]")];

// A step to the next passage waits for this, so that a quick typist loses no verdict.
let saving = Promise.resolve(true);

function mark() {
  for (const button of buttons) button.setAttribute("aria-pressed", button.value === $("#verdict output").value);
}

function give(verdict) {
  saving = saving.then(async () => {
    const problem = await write("api/verdict", { node, id, verdict });
    warn(problem);
    if (!problem) $("#verdict output").value = verdict.trim().toLowerCase() || "not given";
    mark();
    return !problem;
  });
}

async function step(relation) {
  if (await saving) $(`a[rel=${relation}]`)?.click();
  saving = Promise.resolve(true);
}

for (const button of buttons) button.addEventListener("click", () => give(button.value));
$("#verdict form").addEventListener("submit", (event) => {
  event.preventDefault();
  give(label.value);
  label.value = "";
  label.blur();
});

const KEYS = {
  j: () => step("next"),
  ArrowRight: () => step("next"),
  k: () => step("prev"),
  ArrowLeft: () => step("prev"),
  n: () => label.focus(),
  p: () => (player?.paused ? player.play() : player?.pause()),
  ...Object.fromEntries(buttons.map((button) => [button.dataset.key, () => button.click()])),
};

addEventListener("keydown", (event) => {
  const isTaken = event.target.closest("input, dialog") || (event.target === player && event.key.startsWith("Arrow"));
  if (isTaken || event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(KEYS, event.key)) return;
  event.preventDefault();
  KEYS[event.key]();
});
mark();

// A browser can seek only in what it holds whole, because the server sends no ranges.
if (player) {
  const whole = await (await fetch(player.src)).blob();
  if (player.paused) player.src = URL.createObjectURL(whole);
}
