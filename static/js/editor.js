// Key handling for `.editor` elements: Lean's backslash abbreviations, and auto-indentation.
// Tab is not intercepted, so that it still moves the focus.
const SYMBOLS = new Map(Object.entries({
  to: "→", r: "→", l: "←", iff: "↔", mapsto: "↦", u: "↑", all: "∀", forall: "∀", ex: "∃", exists: "∃",
  and: "∧", or: "∨", not: "¬", ne: "≠", le: "≤", ge: "≥", in: "∈", notin: "∉", sub: "⊆", cup: "∪", cap: "∩",
  "<": "⟨", ">": "⟩", "f<": "‹", "f>": "›", ".": "·", t: "▸", "|-": "⊢", "|": "∣", o: "∘", x: "×", inv: "⁻¹",
  a: "α", b: "β", g: "γ", d: "δ", e: "ε", fun: "λ", N: "ℕ", Z: "ℤ", Q: "ℚ", R: "ℝ", 0: "₀", 1: "₁", 2: "₂", 3: "₃",
}));

document.addEventListener("keydown", (event) => {
  const editor = event.target;
  if (!editor.matches(".editor") || event.ctrlKey || event.metaKey || event.isComposing) return;
  if (event.key !== " " && event.key !== "Enter") return;
  const line = editor.value.slice(0, editor.selectionStart).split("\n").at(-1);
  const [abbreviation, name] = /\\([^\s\\]+)$/.exec(line) ?? [];
  // Unlike a change of `value`, insertText can be undone.
  if (SYMBOLS.has(name)) {
    editor.selectionStart -= abbreviation.length;
    document.execCommand("insertText", false, SYMBOLS.get(name));
  }
  if (event.key === "Enter") {
    event.preventDefault();
    document.execCommand("insertText", false, `\n${/^ */.exec(line)[0]}${/(\bby|=>|\bwhere)$/.test(line) ? "  " : ""}`);
  }
});
