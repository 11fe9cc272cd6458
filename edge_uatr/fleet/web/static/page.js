import { TRENDS, html, spectrum, swatch, timeline, trend, utc } from "./draw.js";

const REFRESH_MS = 2000;

const $ = (selector) => document.querySelector(selector);
const note = (...parts) => html("p", { class: "note" }, ...parts);
const row = (...cells) => html("tr", {}, ...cells.map((parts) => html("td", {}, ...[parts].flat())));
const nodeLink = (name) => html("a", { href: `#${new URLSearchParams({ node: name })}` }, name);
const chosenNode = () => new URLSearchParams(location.hash.slice(1)).get("node") ?? "";
const amount = (value, unit) => (value == null ? null : `${Number(value.toPrecision(3))} ${unit}`);

function span(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([s]) => seconds >= 2 * s) ?? [1, "s"];
  return `${Math.max(0, Math.round(seconds / size))} ${unit}`;
}

/** Leaves alone what has not changed, so that a click or a selection is not lost to a refresh. */
function show(element, ...children) {
  children.forEach((child, index) => {
    const old = element.childNodes[index];
    if (!old) element.append(child);
    else if (old.nodeName === "TR") show(old, ...child.childNodes);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
  while (element.childNodes.length > children.length) element.lastChild.remove();
}

function showNodes({ nodes, now, total, troubled, matching, problems }) {
  const kinds = Object.entries(problems).map(([name, count]) => `${count} ${name}`);
  const verdict = troubled ? `${troubled} in trouble: ${kinds.join(", ")}` : "all well";
  $("#summary").textContent = total ? `${total} node${total === 1 ? "" : "s"}, ${verdict}` : "No node has reported yet";
  const state = (node) => {
    const wrong = Object.entries(node.problems);
    if (!wrong.length) return html("span", { class: "good" }, node.state);
    return wrong.map(([name, why]) => html("div", {}, html("span", { class: "problem" }, name), why));
  };
  // The last label of a node that is deaf or silent says nothing about the sea now.
  const hearing = (node) =>
    node.label && !node.problems.deaf && !node.problems.silent ? [swatch(node.label), `${node.label} ${node.confidence.toFixed(2)}`] : "";
  const rows = nodes.map((n) =>
    row(nodeLink(n.name), state(n), hearing(n), `${span(now - n.seen)} ago`, n.model, amount(n.latency_ms, "ms"), amount(n.energy_uwh, "µWh")),
  );
  show($("#nodes tbody"), ...rows);
  $("#nodes-note").textContent = nodes.length < matching ? `The first ${nodes.length} of ${matching}. Search to see others.` : "";
}

function showDetail(node) {
  $("#detail").hidden = !node;
  if (!node) return;
  const { status, health, model_event: event } = node;
  const facts = {
    Position: status?.position && `${status.position.latitude}, ${status.position.longitude}`,
    Depth: amount(status?.position?.depth_m, "m"),
    Hydrophone: status?.hydrophone?.name,
    Input: health?.audio.source,
    Up: health && span(health.uptime_s),
    "Heard / faulty / lost": health && ["heard_s", "fault_s", "lost_s"].map((key) => span(health.audio[key])).join(" / "),
    Temperature: amount(health?.temperature_c, "°C"),
    "Measured power": amount(health?.measured_power_w, "W"),
    CPU: amount(health?.cpu_percent, "%"),
    Memory: amount(health?.memory_mb, "MB"),
    "Disk free": amount(health?.disk_free_mb, "MB"),
    Waiting: amount(health?.outbox?.waiting, "messages"),
    Clock: health && (health.clock_synced ? "synchronised" : "not synchronised"),
    "Last model event": event && `${event.event}: ${event.reason}`,
    Version: status?.version,
  };
  $("#detail h2").textContent = node.name;
  const known = Object.entries(facts).filter(([, value]) => value);
  show($("#detail dl"), ...known.map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value))));
}

function showPassages(page) {
  $("#timeline-title").textContent = page.chosen ? `Passages at ${page.chosen.name} (UTC)` : "Passages (UTC)";
  const box = $("#timeline");
  show(box, page.timeline.lanes.length ? timeline(page.timeline, box.clientWidth) : note("None in this period."));
  const type = (p) => [swatch(p.label), `${p.label} ${p.confidence.toFixed(2)}`, p.several ? ", several?" : null];
  const lasted = (p) => (p.state === "end" ? span(p.duration_s) : "under way");
  const rows = page.passages.map((p) => row(utc(Date.parse(p.time) / 1000).slice(5, 19), nodeLink(p.node), type(p), lasted(p)));
  show($("#passages tbody"), ...rows);
}

function showLevels(levels) {
  const box = $("#levels");
  $("#levels-title").textContent = levels ? `Sound levels at ${levels.node} (${levels.unit})` : "Sound levels";
  if (!levels?.bands.length) return show(box, note("They come with a node's health."));
  const parts = [spectrum(levels.bands, box.clientWidth), note("Latest, by band in Hz: the median, and the 10th to 90th percentile.")];
  if (levels.history.length > 1) {
    const key = TRENDS.flatMap(([name, tint]) => [swatch(tint), `${name} \u2003`]);
    parts.push(trend(levels.history, box.clientWidth), note("By the hour: \u2003", ...key));
  }
  show(box, ...parts);
}

let timer;
let latest = 0;

async function refresh() {
  clearTimeout(timer);
  const [mine, node] = [++latest, chosenNode()];
  let warning;
  try {
    const query = new URLSearchParams({ node, search: $("#search").value, hours: $("#hours").value });
    const page = await (await fetch(`api/overview?${query}`, { signal: AbortSignal.timeout(20000) })).json();
    if (mine !== latest) return;
    warning = page.problem && `Not receiving from the broker: ${page.problem}`;
    showNodes(page);
    showDetail(page.chosen);
    showPassages(page);
    showLevels(page.levels);
  } catch (error) {
    if (mine !== latest) return;
    warning = `This page is out of date: the fleet server does not answer (${error.message}).`;
  }
  $("#warning").hidden = !warning;
  $("#warning").textContent = warning ?? "";
  for (const name of ["passages", "days"]) $(`#${name}-csv`).href = `${name}.csv${node ? `?${new URLSearchParams({ node })}` : ""}`;
  if (!document.hidden) timer = setTimeout(refresh, REFRESH_MS);
}

$("#search").addEventListener("input", refresh);
$("#hours").addEventListener("change", refresh);
addEventListener("hashchange", refresh);
document.addEventListener("visibilitychange", refresh);
refresh();
