// Keys for the passage's page. Its forms and links work without this, which is loaded before they are drawn.

// Once the page is being left, it takes nothing more: a second key would cancel the first, or judge the wrong passage.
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

// The player's own controls keep every key to themselves while they have the focus.
for (const name of ["play", "pause", "seeked", "volumechange"]) addEventListener(name, ({ target }) => target.blur(), true);

// A page that Back brings from the browser's memory may show an old verdict.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

// A browser can seek only in what it holds whole, because the server sends no ranges.
addEventListener("DOMContentLoaded", async () => {
  const player = document.querySelector("audio");
  if (!player) return;
  const whole = await (await fetch(player.src)).blob();
  if (player.paused) player.src = URL.createObjectURL(whole);
});
