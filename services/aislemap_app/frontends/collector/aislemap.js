// aislemap's browser script. It stores and sends nothing until the page calls aislemap.consent().
(() => {
  "use strict";
  if (window.aislemap?.consent) return;

  const SESSIONS = "aislemap.sessions";
  const WITHDRAWALS = "aislemap.withdrawals";
  const IDLE_MS = 30 * 60 * 1000;
  const MAX_SESSIONS = 200;
  const { src, dataset } = document.currentScript;

  let visitor = null; // null until consent
  let page = null; // the current view
  let visibleSince = null;

  // A browser that blocks storage, or whose storage is full, gets a session for each page.
  const memory = new Map();
  function read(key) {
    try {
      return memory.has(key) ? memory.get(key) : JSON.parse(localStorage.getItem(key));
    } catch {
      return null;
    }
  }
  function write(key, value) {
    try {
      if (value) localStorage.setItem(key, JSON.stringify(value));
      else localStorage.removeItem(key);
      memory.delete(key);
    } catch {
      memory.set(key, value);
    }
  }

  // Earlier IDs are kept, in this browser alone, so that a withdrawal covers them too.
  function session() {
    const { ids = [], seen = 0 } = read(SESSIONS) ?? {};
    if (Date.now() - seen > IDLE_MS) {
      ids.push(Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join(""));
    }
    write(SESSIONS, { ids: ids.slice(-MAX_SESSIONS), seen: Date.now() });
    return ids.at(-1);
  }

  // Plain text needs no preflight. Without a referrer of at least the origin, a browser would send `Origin: null`.
  const post = (path, message) =>
    fetch(new URL(`v1/${path}`, src), {
      method: "POST",
      body: JSON.stringify(message),
      keepalive: true,
      credentials: "omit",
      referrerPolicy: "strict-origin",
    }).then((response) => response.status, () => 0);

  // A cut through an emoji would leave text that is not Unicode.
  const text = (value, length = 200) => String(value ?? "").slice(0, length).replace(/\p{Surrogate}/gu, "");

  function send(action, id = session()) {
    post("actions", { ...visitor, consented: true, session: id, sent: new Date(), actions: [{ ...page.about, ...action }] });
  }

  function record(action, more) {
    if (visitor && page) send({ action, time: new Date(), ...more });
  }

  // Dwell is the time for which the page was visible. The view is sent again, under its first time, to update it.
  function sendDwell() {
    if (!visitor || visibleSince === null) return;
    page.dwell += performance.now() - visibleSince;
    visibleSince = null;
    send({ action: "view", time: page.time, dwell_seconds: page.dwell / 1000 }, page.session);
  }

  function watchVisibility() {
    if (document.hidden) sendDwell();
    else if (visitor && page) visibleSince ??= performance.now();
  }

  function view(details = {}) {
    if (!visitor) return;
    sendDwell();
    const about = { url: text(location.href.split("#")[0], 4000), title: text(document.title) };
    for (const name of ["page", "store", "item_id", "category"]) {
      about[name] = text(details[name] ?? document.querySelector(`meta[name="aislemap:${name}"]`)?.content);
    }
    page = { about, time: new Date(), session: session(), dwell: 0 };
    send({ action: "view", time: page.time }, page.session);
    watchVisibility();
    if (dataset.searchParameter) search(new URLSearchParams(location.search).get(dataset.searchParameter));
  }

  function search(terms) {
    if (text(terms).trim()) record("search", { terms: text(terms) });
  }

  function consent({ user, token } = {}) {
    const next = user ? { user: String(user), token } : {};
    if (visitor && visitor.user !== next.user) stop();
    const isNew = !visitor;
    visitor = next;
    if (!isNew) return;
    // The page's <meta> tags may follow this script, and a prerendered page may never be seen.
    const start = () => {
      if (document.prerendering) document.addEventListener("prerenderingchange", start, { once: true });
      else if (document.readyState === "loading") document.addEventListener("DOMContentLoaded", start, { once: true });
      else if (!page) view();
    };
    start();
  }

  function forget() {
    visitor = page = visibleSince = null;
  }

  function stop() {
    sendDwell();
    forget();
  }

  function withdraw({ user, token } = visitor ?? {}) {
    forget();
    const sessions = read(SESSIONS)?.ids ?? [];
    write(SESSIONS, null);
    const named = user ? [{ sessions: [], user: String(user), token }] : [];
    const messages = [...(read(WITHDRAWALS) ?? []), ...(sessions.length ? [{ sessions }] : []), ...named];
    write(WITHDRAWALS, messages.length ? messages : null);
    return sendWithdrawals();
  }

  // A withdrawal that the collector could not take is kept, and tried again on each later page.
  async function sendWithdrawals() {
    let taken = true;
    for (const message of read(WITHDRAWALS) ?? []) {
      const status = await post("withdraw", message);
      taken &&= status === 204;
      if (status !== 204 && !(status === 403 && message.user)) continue; // a token that is refused stays refused
      const left = (read(WITHDRAWALS) ?? []).filter((other) => JSON.stringify(other) !== JSON.stringify(message));
      write(WITHDRAWALS, left.length ? left : null);
    }
    return taken;
  }

  const facts = Object.fromEntries(["save", "print", "favourite", "copy"].map((name) => [name, () => record(name)]));
  const shortcuts = { s: facts.save, d: facts.favourite };

  // No listener reads the selection, the clipboard or a form.
  addEventListener("copy", facts.copy, true);
  addEventListener("cut", facts.copy, true);
  addEventListener("beforeprint", facts.print);
  addEventListener("keydown", (event) => (event.ctrlKey || event.metaKey) && !event.repeat && shortcuts[event.key]?.(), true);
  addEventListener("click", (event) => facts[event.target.closest?.("[data-aislemap]")?.dataset.aislemap]?.(), true);
  addEventListener("pagehide", sendDwell);
  document.addEventListener("visibilitychange", watchVisibility);
  // A withdrawal in another tab, or while this page was in the back-forward cache, stops this page too.
  addEventListener("storage", (event) => (event.key ?? SESSIONS) === SESSIONS && !event.newValue && forget());
  addEventListener("pageshow", (event) => event.persisted && (read(SESSIONS)?.ids.includes(page?.session) ? view() : forget()));

  window.aislemap = { consent, stop, withdraw, view, search, ...facts };
  sendWithdrawals();
})();
