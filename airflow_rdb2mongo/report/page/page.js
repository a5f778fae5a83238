// Airflow's page has the same origin, and marks its theme with a class.
if (parent !== window) {
  const root = parent.document.documentElement;
  const follow = () => (document.documentElement.style.colorScheme = root.classList.contains("dark") ? "dark" : "light");
  new MutationObserver(follow).observe(root, { attributeFilter: ["class"] });
  follow();
}

// What the reader has opened or closed stays so.
const chosen = new Map();
document.addEventListener("click", ({ target }) => {
  const details = target.closest("summary")?.parentElement;
  if (details) chosen.set(details.id, !details.open);
});

async function refresh() {
  const began = performance.now();
  const stale = document.getElementById("stale");
  try {
    if (!document.hidden && getSelection().isCollapsed) {
      const response = await fetch(location.href, { cache: "no-store" });
      if (!response.ok) throw new Error(response.status === 401 ? "log in again" : `error ${response.status}`);
      const main = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
      for (const details of main.querySelectorAll("details")) details.open = chosen.get(details.id) ?? details.open;
      document.querySelector("main").replaceWith(main);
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
