// The live page, which asks for all that it shows every two seconds.
import { TRENDS, html, show, spectrum, swatch, timeline, trend, utc } from "./draw.js";
import { sentence, warn, write } from "./write.js";

const REFRESH_MS = 2000;
const SUPPLY = [["Supply", "V"], ["Charge", "%"], ["Used in the last day", "Wh"]];

const $ = (selector) => document.querySelector(selector);
const note = (...parts) => html("p", { class: "note" }, ...parts);
const flag = (text) => (text ? html("span", { class: "flag" }, text) : null);
const nodeLink = (node) => html("a", { href: `#${new URLSearchParams({ node })}` }, node);
const passageLink = (node, id, ...parts) => html("a", { href: `passage?${new URLSearchParams({ node, id })}` }, ...parts);
const chosenNode = () => new URLSearchParams(location.hash.slice(1)).get("node") ?? "";
const amount = (value, unit) => (value == null ? null : `${Number(value.toPrecision(3))} ${unit}`);

/** On a narrow screen, the cells from `firstNamed` on show their column's heading. */
function row(table, key, firstNamed, ...cells) {
  const headings = [...$(table).tHead.rows[0].cells].map((cell) => cell.textContent);
  const cell = (parts, i) => html("td", i < firstNamed ? {} : { "data-name": headings[i] }, ...[parts].flat());
  return html("tr", { "data-key": key }, ...cells.map(cell));
}

function span(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([s]) => seconds >= 2 * s) ?? [1, "s"];
  return `${Math.max(0, Math.round(seconds / size))} ${unit}`;
}

function showNodes({ nodes, now, total, retired, troubled, matching, problems, problem }) {
  const kinds = Object.entries(problems).map(([name, count]) => `${count} ${name}`);
  const verdict = (troubled ? `${troubled} in trouble: ${kinds.join(", ")}` : "all well") + (problem ? " when last heard" : "");
  $("#summary").textContent = total ? `${total} node${total === 1 ? "" : "s"}, ${verdict}` : "No node has reported yet";
  const state = (node) => {
    const wrong = Object.entries(node.problems);
    if (wrong.length) return wrong.map(([name, why]) => html("div", {}, html("span", { class: "problem" }, name), why));
    const isKnown = !problem && node.state !== "offline";
    return html("span", { class: isKnown && node.state !== "retired" ? "good" : "" }, isKnown ? node.state : "not known");
  };
  const hearing = ({ name, label, confidence, passing }) =>
    label && [swatch(label), `${label} ${confidence.toFixed(2)}`, ...(passing ? [", ", passageLink(name, passing, "passing")] : [])];
  const rows = nodes.map((n) =>
    row("#nodes", n.name, 2, [nodeLink(n.name), " ", flag(n.lacks_record && "sends no summary")], state(n), hearing(n), `${span(now - n.seen)} ago`, n.model, amount(n.latency_ms, "ms"), amount(n.energy_uwh, "µWh")),
  );
  show($("#nodes tbody"), ...rows);
  const more = nodes.length < matching ? `The first ${nodes.length} of ${matching}. Search to see others. ` : "";
  $("#nodes-note").textContent = more + (retired ? `${retired} retired: search for that word to see them.` : "");
}

function showDetail({ chosen: node, teaching, record, supply }) {
  $("#detail").hidden = !node;
  if (!node) return;
  const { status, health, model_event: event } = node;
  const facts = {
    Position: status?.position && `${status.position.latitude}, ${status.position.longitude}`,
    Depth: amount(status?.position?.depth_m, "m"),
    Hydrophone: status?.hydrophone?.name,
    Input: health?.audio.source,
    Up: health && span(health.uptime_s),
    "Heard, faulty, lost": health && ["heard_s", "fault_s", "lost_s"].map((key) => span(health.audio[key])).join(", "),
    "Passages missing": node.missing && String(node.missing),
    Temperature: amount(health?.temperature_c, "°C"),
    "Measured power": amount(health?.measured_power_w, "W"),
    Supply: amount(health?.supply_v, "V"),
    Charge: amount(health?.charge_percent, "%"),
    "Used in the last day": amount(health?.used_wh, "Wh"),
    CPU: amount(health?.cpu_percent, "%"),
    Memory: amount(health?.memory_mb, "MB"),
    "Disk free": amount(health?.disk_free_mb, "MB"),
    "Messages waiting": health?.outbox && String(health.outbox.waiting),
    "Evidence waiting": health?.outbox?.evidence_waiting && String(health.outbox.evidence_waiting),
    "Link in the last day": health?.outbox && amount(health.outbox.link_bytes / 1000, "kB"),
    "Daily budget": status?.bytes_per_day && amount(status.bytes_per_day / 1000, "kB"),
    Clock: health && (health.clock_synced ? "synchronised" : "not synchronised"),
    "Last model event": event && `${event.event.replace("_", " ")}: ${event.reason}`,
    Version: status?.version,
  };
  $("#detail h2").textContent = node.name;
  Object.assign($("#retire"), { textContent: node.is_retired ? "Bring back" : "Retire", value: node.is_retired ? "" : "yes" });
  const known = Object.entries(facts).filter(([, value]) => value);
  show($("#detail dl"), ...known.map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value))));
  const advice = [record, health?.types_withheld, health?.outbox?.evidence_problem, teaching].filter(Boolean);
  show($("#advice"), ...advice.map((text) => note(sentence(text))));

  const box = $("#supply");
  const series = SUPPLY.map((names, i) => [names, supply.map((hour) => [hour[0], hour[i + 1]]).filter(([, value]) => value != null)]);
  const plotted = series.filter(([, points]) => points.length > 1);
  const width = Math.max(280, Math.floor(box.clientWidth / plotted.length) - 12);
  show(box, ...plotted.map(([[name, unit], points]) => html("div", {}, note(`${name} (${unit})`), trend(points, width, name, ["cargo"]))));
}

function showPassages(page) {
  $("#timeline-title").textContent = page.chosen ? `Passages at ${page.chosen.name} (UTC)` : "Passages (UTC)";
  const box = $("#timeline");
  const lost = page.missing ? [html("p", {}, html("span", { class: "problem" }, `${page.missing} missing`), "Sent in this period, and not arrived.")] : [];
  show(box, page.timeline.lanes.length ? timeline(page.timeline, box.clientWidth) : note("None in this period."), ...lost);
  const start = (p) => [passageLink(p.node, p.id, utc(Date.parse(p.time) / 1000).slice(5, 19)), flag(!p.clock_synced && "unsynchronised")];
  const type = (p) => [swatch(p.label), `${p.label} ${p.confidence.toFixed(2)}`, p.several ? ", several?" : null];
  const lasted = (p) => [p.state === "end" ? `${span(p.duration_s)} ` : null, flag(p.course)];
  const ais = (p) => p.ship ?? (p.ais === "none" ? html("span", { class: "problem" }, "no AIS") : p.ais);
  const rows = page.passages.map((p) => row("#passages", `${p.node} ${p.id}`, 3, start(p), nodeLink(p.node), type(p), lasted(p), ais(p)));
  show($("#passages tbody"), ...rows);
}

function showLevels(levels) {
  const box = $("#levels");
  $("#levels-title").textContent = levels ? `Sound levels at ${levels.node} (${levels.unit})` : "Sound levels";
  if (!levels) return show(box, note("They come with a node's health."));
  const parts = levels.bands.length
    ? [spectrum(levels.bands, box.clientWidth), note("Latest, by band in Hz: the median, and the 10th to 90th percentile.")]
    : [note("Its latest health has none: it heard nothing.")];
  if (levels.history.length > 1) {
    const key = TRENDS.flatMap(([name, tint]) => [swatch(tint), `${name} \u2003`]);
    parts.push(trend(levels.history, box.clientWidth, "Hourly levels", TRENDS.map(([, tint]) => tint)), note("Energy mean by the hour: \u2003", ...key));
  }
  show(box, ...parts);
}

let timer;
let latest = 0;
let unsaved = null;

async function refresh() {
  clearTimeout(timer);
  const [mine, node, hours] = [++latest, chosenNode(), $("#hours").value];
  let warning;
  try {
    const query = new URLSearchParams({ node, search: $("#search").value, hours });
    const response = await fetch(`api/overview?${query}`, { signal: AbortSignal.timeout(20000) });
    const page = response.status === 404 ? await response.text() : await response.json();
    if (mine !== latest) return;
    $("main").hidden = response.status === 404;
    if ($("main").hidden) {
      warning = sentence(page);
      $("#summary").textContent = "";
    } else {
      warning = page.problem && `Not receiving from the broker: ${page.problem}`;
      $("#notices").hidden = !page.notices.length;
      show($("#notices"), ...page.notices.map((text) => html("p", { class: "notice" }, text)));
      showNodes(page);
      showDetail(page);
      showPassages(page);
      showLevels(page.levels);
    }
  } catch (error) {
    if (mine !== latest) return;
    warning = `This page is out of date: the fleet server does not answer (${error.message}).`;
  }
  warn(warning ?? unsaved);
  const only = node && !$("main").hidden ? { node } : {};
  for (const name of ["passages", "days", "levels"]) $(`#${name}-csv`).href = `${name}.csv?${new URLSearchParams({ ...only, hours })}`;
  for (const link of document.querySelectorAll("[data-page]")) link.href = `${link.dataset.page}?${new URLSearchParams(only)}`;
  if (!document.hidden) timer = setTimeout(refresh, REFRESH_MS);
}

$("#retire").addEventListener("click", async ({ target }) => {
  unsaved = await write("api/retire", { node: chosenNode(), retired: Boolean(target.value) });
  refresh();
});
$("#search").addEventListener("input", refresh);
$("#hours").addEventListener("change", refresh);
addEventListener("hashchange", () => {
  unsaved = null;
  refresh();
});
document.addEventListener("visibilitychange", refresh);
refresh();
