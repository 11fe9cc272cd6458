// Elements and charts. Whatever a node sent goes in as a text node, and never as markup.

const COLOURS = new Map([
  ["cargo", "#0072b2"], ["passenger", "#009e73"], ["tanker", "#d55e00"], ["tug", "#cc79a7"],
  ["vessel", "#8a8f98"], ["background", "#b7d3e3"], ["fault", "#b3261e"],
]);

export function colour(label) {
  return COLOURS.get(label) ?? `hsl(${[...label].reduce((hue, c) => (hue * 31 + c.codePointAt(0)) % 360, 7)} 55% 48%)`;
}

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.filter((child) => child != null));
  return element;
}

export const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);

const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function morph(element, children) {
  const keyed = new Map([...element.children].filter((old) => old.dataset.key).map((old) => [old.dataset.key, old]));
  children.forEach((child, index) => {
    const here = element.childNodes[index] ?? null;
    const old = child.dataset?.key ? keyed.get(child.dataset.key) : here;
    if (!old) element.insertBefore(child, here);
    else if (old !== here) element.insertBefore(old, here);
    if (!old || old.isEqualNode(child)) return;
    if (old.cloneNode().isEqualNode(child.cloneNode()) && old.nodeType === Node.ELEMENT_NODE) morph(old, [...child.childNodes]);
    else old.replaceWith(child);
  });
  while (element.childNodes.length > children.length) element.lastChild.remove();
}

/** Leaves alone what has not changed, so that a click, a selection or the focus is not lost to a refresh. */
export function show(element, ...children) {
  const focused = document.activeElement;
  morph(element, children);
  // A row that moves loses the focus.
  if (focused !== document.activeElement && focused.isConnected) focused.focus({ preventScroll: true });
}

export const utc = (seconds) => new Date(seconds * 1000).toISOString().replace("T", " ");

export function swatch(label) {
  const dot = html("span", { class: "dot" });
  dot.style.background = colour(label);
  return dot;
}

function timeAxis(start, end, x, y, width) {
  const steps = [600, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600, 86400, 2 * 86400, 5 * 86400, 10 * 86400];
  const step = steps.find((s) => (width * s) / (end - start) > 70) ?? steps.at(-1);
  const marks = [];
  for (let time = Math.ceil(start / step) * step; time < end; time += step) {
    const text = time % 86400 ? utc(time).slice(11, 16) : utc(time).slice(5, 10);
    marks.push(svg("line", { class: "rule", x1: x(time), x2: x(time), y1: 0, y2: y }));
    marks.push(svg("text", { x: x(time), y: y + 15, "text-anchor": "middle" }, text));
  }
  return marks;
}

/** One lane for each type, with a bar for each column in which passages began. */
export function timeline({ start, step_s, columns, lanes }, width) {
  const [left, lane, end] = [112, 30, start + step_s * columns];
  const plot = width - left - 16;
  const x = (time) => left + (plot * (time - start)) / (end - start);
  const most = Math.max(...lanes.flatMap(([, counts]) => counts));
  const parts = timeAxis(start, end, x, lanes.length * lane, plot);
  lanes.forEach(([label, counts], row) => {
    const base = (row + 1) * lane;
    const total = counts.reduce((sum, count) => sum + count);
    parts.push(svg("line", { class: "rule", x1: left, x2: x(end), y1: base, y2: base }));
    parts.push(svg("text", { x: 0, y: base - 6 }, `${label.slice(0, 10)} (${total})`));
    counts.forEach((count, column) => {
      if (!count) return;
      const [time, height] = [start + column * step_s, Math.max(2, ((lane - 5) * count) / most)];
      const box = { x: x(time), y: base - height, width: Math.max(1.5, plot / columns - 1), height };
      parts.push(svg("rect", { ...box, fill: colour(label) }, svg("title", {}, `${count} ${label}, ${utc(time).slice(0, 16)}`)));
    });
  });
  return svg("svg", { width, height: lanes.length * lane + 20, role: "img", "aria-label": "Passages by type" }, ...parts);
}

function chart(values, width, name, draw) {
  const [left, height, least, most] = [36, 150, Math.min(...values), Math.max(...values)];
  const step = [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50].find((s) => (most - least) / s <= 5) ?? (most - least) / 4;
  const [low, high] = [Math.floor(least / step) * step, Math.floor(most / step) * step + step];
  const y = (level) => 8 + ((height - 8) * (high - level)) / (high - low);
  const parts = [];
  for (let level = low; level < high + step / 2; level += step) {
    parts.push(svg("line", { class: "rule", x1: left, x2: width, y1: y(level), y2: y(level) }));
    parts.push(svg("text", { x: left - 5, y: y(level) + 4, "text-anchor": "end" }, String(Number(level.toPrecision(4)))));
  }
  parts.push(...draw(y, left, width - left - 16, height));
  return svg("svg", { width, height: height + 22, role: "img", "aria-label": name }, ...parts);
}

/** For each band, a bar from the 10th to the 90th percentile and a mark at the median. */
export function spectrum(bands, width) {
  return chart(bands.flatMap(([, levels]) => levels), width, "Band levels", (y, left, plot, height) =>
    bands.flatMap(([hz, [low, median, high]], index) => {
      const [x, size] = [left + (plot * index) / bands.length, (0.8 * plot) / bands.length];
      const box = { x, width: size, fill: colour("cargo") };
      return [
        svg("rect", { ...box, y: y(high), height: Math.max(0, y(low) - y(high)), opacity: 0.3 }),
        svg("rect", { ...box, y: y(median) - 1, height: 2.5 }, svg("title", {}, `${hz} Hz: ${median} dB`)),
        index % 3 === 1 && (plot > 400 || index % 2 === 0)
          ? svg("text", { x: x + size / 2, y: height + 15, "text-anchor": "middle" }, hz)
          : null,
      ];
    }),
  );
}

export const TRENDS = [["broadband", "vessel"], ["63 Hz", "tanker"], ["125 Hz", "passenger"]];

/** Each row is a time and then a value for each tint. A line is broken where an hour is missing. */
export function trend(history, width, name, tints) {
  const [start, end] = [history[0][0], history.at(-1)[0]];
  return chart(history.flatMap((row) => row.slice(1)), width, name, (y, left, plot, height) => {
    const x = (time) => left + (plot * (time - start)) / (end - start);
    const path = (column) =>
      history.map((row, i) => `${row[0] - history[i - 1]?.[0] === 3600 ? "L" : "M"}${x(row[0])} ${y(row[column])}h0`).join("");
    const style = { fill: "none", "stroke-width": 2, "stroke-linecap": "round" };
    return [
      ...timeAxis(start, end, x, height, plot),
      ...tints.map((tint, i) => svg("path", { ...style, d: path(i + 1), stroke: colour(tint) })),
    ];
  });
}
