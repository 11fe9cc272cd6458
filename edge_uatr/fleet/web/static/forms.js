// What every page with filters does: colour the types, offer the time zones, and keep blanks out of the address.
import { colour } from "./draw.js";

for (const dot of document.querySelectorAll(".dot[data-label]")) dot.style.background = colour(dot.dataset.label);

const own = Intl.DateTimeFormat().resolvedOptions().timeZone;
const zones = new Set([own, "UTC", ...Intl.supportedValuesOf("timeZone")]);
document.querySelector("#zones")?.append(...[...zones].map((zone) => new Option(zone)));

document.querySelector(".filters")?.addEventListener("formdata", ({ formData }) => {
  for (const [name, value] of [...formData]) if (!value) formData.delete(name);
});
