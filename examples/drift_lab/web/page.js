const byId = (id) => document.getElementById(id);
const { seconds, runs, story } = JSON.parse(byId("data").textContent);
const CONTROLS = ["vendor", "mapping", "unmapped", "pin"];
const CALLERS = ["agent", "meter", "safety"];
const fields = byId("controls").elements;

let run;
let time = 0;
let shownEvents = null;
let frame = null;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function put(id, text, tone = "") {
  byId(id).textContent = text;
  byId(id).className = tone;
}

function callRow(call, index, past) {
  const events = Object.fromEntries(past.filter((event) => event.call === index).map((event) => [event.who, event]));
  const cell = (who, text) => element("td", events[who]?.tone ?? "", events[who] ? (text ?? events[who].text) : "");
  let outcome = CALLERS.map((who) => cell(who));
  if (events.adapter?.tone === "loud") {
    outcome = [cell("adapter", `${events.adapter.text.split(":")[0]} raised: no caller is misled`)];
    outcome[0].colSpan = CALLERS.length;
  }
  const state = past.at(-1)?.call === index ? "current" : events.app ? "" : "waiting";
  return element("tr", state, element("td", "", `${index + 1}. ${call.prompt}`), cell("vendor", call.version), ...outcome);
}

function traceLine({ at, call, who, tone, text }) {
  const parts = [`${at} s`, call === undefined ? "" : `#${call + 1}`, who, text];
  return element("li", tone, ...parts.map((part) => element("span", "", part)));
}

function isScrolledToEnd({ scrollHeight, clientHeight, scrollTop }) {
  return scrollHeight - clientHeight - scrollTop < 2;
}

// Lines that are already shown are kept, and with them the reader's place and selection.
function showTrace(past, follow) {
  const trace = byId("trace");
  while (trace.children.length > past.length) trace.lastChild.remove();
  trace.append(...past.slice(trace.children.length).map(traceLine));
  if (follow) trace.scrollTop = trace.scrollHeight;
}

function seek(to) {
  time = Math.min(to, seconds);
  byId("time").value = time;
  byId("clock").textContent = `${time.toFixed(1)} / ${seconds} s`;
  const past = run.events.filter((event) => event.at <= time);
  if (past.length === shownEvents) return;
  shownEvents = past.length;
  // Measured first, since the rows and the reply change the trace's height.
  const follow = isScrolledToEnd(byId("trace"));
  byId("calls").tBodies[0].replaceChildren(...run.calls.map((call, index) => callRow(call, index, past)));
  const lastReply = past.findLast((event) => event.who === "vendor");
  byId("wire").textContent = lastReply ? JSON.stringify(run.calls[lastReply.call].reply, null, 1) : "None yet. Press Play.";
  showTrace(past, follow);
}

function pause() {
  cancelAnimationFrame(frame);
  frame = null;
  byId("play").textContent = "Play";
}

function play() {
  if (time === seconds) seek(0);
  byId("play").textContent = "Pause";
  let last = performance.now();
  frame = requestAnimationFrame(function advance() {
    const now = performance.now();
    seek(time + ((now - last) / 1000) * byId("speed").value);
    last = now;
    if (time < seconds) frame = requestAnimationFrame(advance);
    else pause();
  });
}

function stopAt(to) {
  pause();
  seek(to);
}

function selectRun() {
  const key = CONTROLS.map((name) => fields[name].value).join(" ");
  run = runs[key];
  const { metrics } = run;
  put("adapter", run.adapter);
  put("verdict", metrics.verdict);
  put("detail", metrics.detail);
  put("instead", run.instead);
  put("correct", `${metrics.correct} of ${metrics.calls}`, metrics.correct === metrics.calls ? "ok" : "");
  put("silent", metrics.silent, metrics.silent ? "silent" : "ok");
  put("errors", metrics.errors, metrics.errors ? "loud" : "");
  byId("result").className = `card ${metrics.tone}`;
  for (const button of byId("story").querySelectorAll("button")) button.ariaCurrent = button.value === key;
  shownEvents = null;
  stopAt(0);
}

function storyRow([title, key]) {
  const { metrics } = runs[key];
  const button = element("button", "", title);
  button.value = key;
  button.onclick = () => {
    key.split(" ").forEach((value, index) => (fields[CONTROLS[index]].value = value));
    selectRun();
    byId("lab").scrollIntoView();
    byId("play").focus({ preventScroll: true });
    byId("player").scrollIntoView({ block: "nearest" });
  };
  const correct = element("td", "", `${metrics.correct} of ${metrics.calls}`);
  return element("tr", "", element("td", "", button), correct, element("td", metrics.tone, metrics.verdict));
}

byId("story").tBodies[0].append(...Object.entries(story).map(storyRow));
byId("time").max = seconds;
byId("controls").onchange = selectRun;
byId("play").onclick = () => (frame === null ? play() : pause());
byId("next").onclick = () => stopAt(run.events.find((event) => event.at > time)?.at ?? seconds);
byId("restart").onclick = () => stopAt(0);
byId("time").oninput = () => stopAt(byId("time").valueAsNumber);
selectRun();
// The page opens on a finished run, so that it makes its point before anyone presses Play.
seek(seconds);
