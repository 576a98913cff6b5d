// Loaded on every page: `data-confirm` dialogs, the #offline notice and `data-enter` buttons.
document.addEventListener("click", (event) => {
  const message = event.target.closest("[data-confirm]")?.dataset.confirm;
  if (message && !confirm(message)) event.preventDefault();
});

document.addEventListener("htmx:sendError", () => (document.getElementById("offline").hidden = false));

document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  document.getElementById("offline").hidden = true;
  // Show only the notice of an error response, and keep the target element itself.
  if (detail.xhr.status >= 400) {
    detail.selectOverride = ".notice:not([hidden])";
    detail.swapOverride = "innerHTML";
  }
});

// Enter clicks the button whose id is the nearest `data-enter` value. A textarea requires Ctrl+Enter or ⌘+Enter.
document.addEventListener("keydown", (event) => {
  const submits = event.target.matches(event.ctrlKey || event.metaKey ? "input, textarea" : "input");
  const button = event.key === "Enter" && !event.isComposing && submits && event.target.closest("[data-enter]");
  if (!button) return;
  event.preventDefault();
  document.getElementById(button.dataset.enter).click();
});
