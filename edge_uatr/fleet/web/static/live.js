// The live page fetches its parts from the server every two seconds, and says so plainly when it cannot.
const REFRESH_MS = 2000;
const PATIENCE_MS = 10000;

const $ = (selector) => document.querySelector(selector);
const own = new URLSearchParams(location.search);
const zone = own.get("tz") ?? "UTC";

function chosenNode() {
  const fragment = new URLSearchParams(location.hash.slice(1));
  return fragment.get("node") ?? own.get("node") ?? "";
}

/** Give an element these children. Unchanged nodes are left alone, so that a click or a selection is not lost. */
function morph(element, children) {
  const keyed = new Map([...element.children].filter((old) => old.dataset.row).map((old) => [old.dataset.row, old]));
  children.forEach((child, index) => {
    const here = element.childNodes[index] ?? null;
    const old = child.dataset?.row ? keyed.get(child.dataset.row) : here;
    if (!old) element.insertBefore(child, here);
    else if (old !== here) element.insertBefore(old, here);
    if (!old || old.isEqualNode(child)) return;
    if (old.nodeType === Node.ELEMENT_NODE && old.cloneNode().isEqualNode(child.cloneNode())) morph(old, [...child.childNodes]);
    else old.replaceWith(child);
  });
  while (element.childNodes.length > children.length) element.lastChild.remove();
}

function show(parts) {
  const focused = document.activeElement;
  for (const part of parts) morph($(`#${part.dataset.part}`), [...part.childNodes]);
  // A row that is moved loses the keyboard focus, so the focus is put back.
  if (focused !== document.activeElement && focused.isConnected) focused.focus({ preventScroll: true });
}

function warn(text) {
  $("#warning").hidden = !text;
  if ($("#warning").textContent !== text) $("#warning").textContent = text;
}

function localTime(date) {
  // The server accepts more ways of writing a time zone than the browser does.
  const timeZone = Intl.supportedValuesOf("timeZone").includes(zone) ? zone : "UTC";
  return date.toLocaleString("en-GB", { timeZone, dateStyle: "medium", timeStyle: "long" });
}

let timer;
let latestRequest = 0;
let answered = new Date();
let shownNode = null;

async function refresh() {
  clearTimeout(timer);
  const [request, node] = [++latestRequest, chosenNode()];
  const query = new URLSearchParams({ node, search: $("#search").value, hours: $("#hours").value, tz: zone });
  const text = await fetch(`live?${query}`, { signal: AbortSignal.timeout(PATIENCE_MS) }).then((r) => r.text()).catch(() => "");
  if (request !== latestRequest) return;
  // A proxy may answer with a page of its own, which has neither the live parts nor the fleet's error message.
  const page = new DOMParser().parseFromString(text, "text/html");
  const [parts, refusal] = [page.querySelectorAll("[data-part]"), page.querySelector("#refusal")];
  $("main").hidden = Boolean(refusal);
  document.body.classList.toggle("stale", !parts.length || Boolean(page.querySelector("#broker-problem")));
  if (parts.length) {
    answered = new Date();
    show(parts);
    warn(page.querySelector("#broker-problem")?.textContent ?? "");
    if (node && node !== shownNode) $("#detail").scrollIntoView({ block: "nearest" });
    shownNode = node;
  } else {
    $("#summary").textContent = refusal ? "" : "The state of the nodes is not known";
    warn(refusal?.textContent ?? `This page is out of date: the fleet server has not answered since ${localTime(answered)}.`);
  }
  for (const link of document.querySelectorAll("header nav a")) {
    const carried = new URLSearchParams(own);
    node && !refusal ? carried.set("node", node) : carried.delete("node");
    link.search = carried;
  }
  if (!document.hidden) timer = setTimeout(refresh, REFRESH_MS);
}

$("#search").addEventListener("input", refresh);
$("#hours").addEventListener("change", refresh);
addEventListener("hashchange", () => {
  $("#detail").replaceChildren();
  shownNode = null;
  refresh();
});
document.addEventListener("visibilitychange", refresh);
refresh();
