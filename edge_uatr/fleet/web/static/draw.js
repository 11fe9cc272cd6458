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

function decibelChart(values, width, name, draw) {
  const [left, height] = [36, 150];
  const [low, high] = [Math.floor(Math.min(...values) / 10) * 10, Math.floor(Math.max(...values) / 10) * 10 + 10];
  const y = (level) => 8 + ((height - 8) * (high - level)) / (high - low);
  const parts = [];
  for (let level = low; level <= high; level += 10 * Math.ceil((high - low) / 60)) {
    parts.push(svg("line", { class: "rule", x1: left, x2: width, y1: y(level), y2: y(level) }));
    parts.push(svg("text", { x: left - 5, y: y(level) + 4, "text-anchor": "end" }, String(level)));
  }
  parts.push(...draw(y, left, width - left - 16, height));
  return svg("svg", { width, height: height + 22, role: "img", "aria-label": name }, ...parts);
}

/** For each band, a bar from the 10th to the 90th percentile and a mark at the median. */
export function spectrum(bands, width) {
  return decibelChart(bands.flatMap(([, levels]) => levels), width, "Band levels", (y, left, plot, height) =>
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

/** One line for each of `TRENDS`, broken where an hour is missing. */
export function trend(history, width) {
  const [start, end] = [history[0][0], history.at(-1)[0]];
  return decibelChart(history.flatMap((row) => row.slice(1)), width, "Hourly levels", (y, left, plot, height) => {
    const x = (time) => left + (plot * (time - start)) / (end - start);
    const path = (column) =>
      history.map((row, i) => `${row[0] - history[i - 1]?.[0] === 3600 ? "L" : "M"}${x(row[0])} ${y(row[column])}h0`).join("");
    const style = { fill: "none", "stroke-width": 2, "stroke-linecap": "round" };
    return [
      ...timeAxis(start, end, x, height, plot),
      ...TRENDS.map(([, tint], i) => svg("path", { ...style, d: path(i + 1), stroke: colour(tint) })),
    ];
  });
}
