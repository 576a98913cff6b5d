// Streams a job's log over a WebSocket. Each connection requests the lines after `lastLineNumber`, so none is lost
// or repeated. Lines are inserted as text, never as HTML.
const BLOCK_LINES = 250;
const CLOSE_NORMAL = 1000;
const CLOSE_NOT_FOUND = 4404;

const log = document.getElementById("log");
const state = document.getElementById("log-state");
let lastLineNumber = 0;
let stage, block, remainingLines;

// `autoScroll` is true until the user scrolls up. A block's height is estimated until layout, hence the observer.
let autoScroll = true;
let scrollPosition = 0;
const scrollToEnd = () => autoScroll && (scrollPosition = log.scrollTop = log.scrollHeight - log.clientHeight);
const resizeObserver = new ResizeObserver(scrollToEnd);
log.addEventListener("scroll", () => {
  const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 30;
  autoScroll = atEnd || (autoScroll && log.scrollTop >= scrollPosition - 1);
  scrollPosition = log.scrollTop;
});

function appendElement(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

function appendLines(lines) {
  let pendingText = "";
  const flushText = () => {
    if (pendingText) block.append(pendingText);
    pendingText = "";
  };
  for (const [number, lineStage, text] of lines) {
    if (lineStage !== stage || !remainingLines) {
      flushText();
      if (remainingLines === 0) block.className = "full";
      if (lineStage !== stage) appendElement(log, "h3", (stage = lineStage));
      resizeObserver.observe((block = appendElement(log, "pre")));
      remainingLines = BLOCK_LINES;
    }
    const severity = /^(error|warning)\b/.exec(text);
    if (severity) {
      flushText();
      appendElement(block, "span", `${text}\n`, severity[1]);
    } else {
      pendingText += `${text}\n`;
    }
    remainingLines -= 1;
    lastLineNumber = number;
  }
  flushText();
}

function showLineCount(prefix = "") {
  state.textContent = `${prefix}${lastLineNumber.toLocaleString("en")} line${lastLineNumber === 1 ? "" : "s"}`;
}

// #job-heading and #outcome depend on the user's permissions, so they are fetched over HTTP.
async function refreshPage() {
  const expectedState = log.dataset.state;
  const text = await fetch(location.pathname).then((response) => response.text(), () => "");
  if (expectedState !== log.dataset.state) return; // a newer refreshPage call is pending
  if (!text) return void setTimeout(refreshPage, 1000);
  const page = new DOMParser().parseFromString(text, "text/html");
  for (const id of ["job-heading", "outcome"]) {
    const replacement = page.getElementById(id);
    if (!replacement) return location.reload();
    document.getElementById(id).replaceWith(replacement);
    htmx.process(replacement);
  }
}

function connectSocket() {
  const socket = new WebSocket(`${location.origin.replace("http", "ws")}${log.dataset.socket}?after=${lastLineNumber}`);
  socket.onmessage = ({ data }) => {
    const { lines, status } = JSON.parse(data);
    if (lines) appendLines(lines);
    if (status) {
      document.getElementById("status").innerHTML = status;
      const jobState = document.querySelector(".stages").dataset.state;
      if (jobState !== log.dataset.state) {
        log.dataset.state = jobState;
        refreshPage();
      }
    }
    showLineCount("Live · ");
  };
  socket.onclose = ({ code }) => {
    if (code === CLOSE_NORMAL) return showLineCount();
    state.textContent = code === CLOSE_NOT_FOUND ? "This job was deleted" : "Reconnecting";
    if (code !== CLOSE_NOT_FOUND) setTimeout(connectSocket, 1000);
  };
}

connectSocket();
