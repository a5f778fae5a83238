// Airflow's page has the same origin, and marks its theme with a class.
if (parent !== window) {
  const root = parent.document.documentElement;
  const follow = () => (document.documentElement.style.colorScheme = root.classList.contains("dark") ? "dark" : "light");
  new MutationObserver(follow).observe(root, { attributeFilter: ["class"] });
  follow();
  // The frame's sandbox need not allow downloads, so Airflow's own page makes them.
  document.addEventListener("click", (event) => {
    if (event.target.id !== "download") return;
    event.preventDefault();
    Object.assign(parent.document.createElement("a"), { href: event.target.href, download: "" }).click();
  });
}

// What the reader has opened or closed stays so.
const chosen = new Map();
document.addEventListener("click", ({ target }) => {
  const details = target.closest("summary")?.parentElement;
  if (details) chosen.set(details.id, !details.open);
});

// Only what differs is changed, so that the focus and every scroll position stay.
function update(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (shown.nodeName !== fresh.nodeName || shown.nodeType !== Node.ELEMENT_NODE) return shown.replaceWith(fresh);
  for (const name of shown.getAttributeNames()) if (!fresh.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  const [before, after] = [[...shown.childNodes], [...fresh.childNodes]];
  after.forEach((node, at) => (before[at] ? update(before[at], node) : shown.append(node)));
  for (const node of before.slice(after.length)) node.remove();
}

// A notice that comes or goes moves what is below it to other elements.
function show(main) {
  const [focused, left, top] = [document.activeElement.id, scrollX, scrollY];
  update(document.querySelector("main"), main);
  if (focused && document.hasFocus()) document.getElementById(focused)?.focus({ preventScroll: true });
  scrollTo(left, top);
}

async function refresh() {
  const began = performance.now();
  const stale = document.getElementById("stale");
  try {
    if (!document.hidden && getSelection().isCollapsed) {
      const response = await fetch(location.href, { cache: "no-store" });
      if (!response.ok) throw new Error(response.status === 401 ? "log in again" : `error ${response.status}`);
      const main = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
      for (const details of main.querySelectorAll("details")) details.open = chosen.get(details.id) ?? details.open;
      show(main);
      stale.hidden = true;
    }
  } catch (error) {
    stale.textContent = `This page is no longer up to date: ${error.message}.`;
    stale.hidden = false;
  }
  // A large ledger is asked less often.
  setTimeout(refresh, Math.max(3000, 5 * (performance.now() - began)));
}
setTimeout(refresh, 3000);
