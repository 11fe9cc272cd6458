// This script adds keyboard shortcuts to a passage's page. The page's forms and links work without the script.
// The script is loaded before they are drawn, so it listens on the window.

// Once the browser is leaving the page, further input is ignored. A second key press would cancel the first, or judge
// the wrong passage.
let isLeaving = false;

function leave(words) {
  isLeaving = true;
  Object.assign(document.querySelector("#waiting"), { hidden: false, textContent: `${words} Press Esc to reload.` });
}

addEventListener("submit", (event) => (isLeaving ? event.preventDefault() : leave("Saving…")));

addEventListener("click", (event) => {
  const link = event.target.closest("a[href]:not([download])");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  if (isLeaving) event.preventDefault();
  else leave("Loading…");
});

const ARROWS = { ArrowRight: "j", ArrowLeft: "k" };

addEventListener("keydown", (event) => {
  if (event.key === "Escape" && isLeaving) return location.reload();
  if (event.target.closest("input") || event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  const key = ARROWS[event.key] ?? event.key;
  const target = [...document.querySelectorAll("[data-key]")].find((element) => element.dataset.key === key);
  if (!target) return;
  event.preventDefault();
  if (target.matches("audio")) target.paused ? target.play() : target.pause();
  else if (target.matches("input")) target.focus();
  else target.click();
});

// The audio player's controls swallow every key press while they have the focus, so the focus is taken from them.
for (const name of ["play", "pause", "seeked", "volumechange"]) addEventListener(name, ({ target }) => target.blur(), true);

// A page that the Back button restores from the browser's cache may show an old verdict.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

// The server does not answer range requests, so the browser can seek in a clip only once it has fetched all of it.
addEventListener("DOMContentLoaded", async () => {
  const player = document.querySelector("audio");
  if (!player) return;
  const whole = await (await fetch(player.src)).blob();
  if (player.paused) player.src = URL.createObjectURL(whole);
});
