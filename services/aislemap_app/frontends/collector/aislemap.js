// aislemap's browser script. It stores and sends nothing until the page calls aislemap.consent().
(() => {
  "use strict";
  if (window.aislemap?.consent) return;

  const SESSIONS = "aislemap.sessions";
  const WITHDRAWALS = "aislemap.withdrawals";
  const IDLE_MS = 30 * 60 * 1000;
  const RETRY_MS = [1000, 10_000, 60_000];
  const MAX_SESSIONS = 5000; // more than can begin in the default 90 days of retention
  const SESSIONS_A_MESSAGE = 200;
  const ACTIONS_A_MESSAGE = 50;
  const SUBJECTS = ["page", "store", "item_id", "category"];
  const { src, dataset } = document.currentScript;

  let visitor = null; // null until consent
  let signedIn = null; // outlasts `visitor`, so that a withdrawal still names the user
  let page = null; // the current view
  let tagsSeen = {}; // the <meta> tags at the last view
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

  // A function that is set as a handler, as in `onclick = aislemap.withdraw`, gets the event for its argument.
  const given = (argument) => (argument instanceof Event ? undefined : (argument ?? undefined));

  const batches = (values, size) =>
    Array.from({ length: Math.ceil(values.length / size) }, (_, at) => values.slice(at * size, (at + 1) * size));

  // The collector counts an action once, however often it arrives.
  async function deliver(message, pauses = RETRY_MS) {
    const status = await post("actions", { ...message, sent: new Date() });
    if (!pauses.length || (status && status !== 429 && status < 500)) return;
    setTimeout(() => visitor && deliver(message, pauses.slice(1)), pauses[0]);
  }

  function send(actions, id = session()) {
    for (const batch of batches(actions, ACTIONS_A_MESSAGE)) deliver({ ...visitor, consented: true, session: id, actions: batch });
  }

  function record(action, more) {
    if (visitor && page) send([{ ...page.about, action, time: new Date(), ...more }]);
  }

  // Items that are named have nothing to do with the page's own item, as on a checkout page.
  function recordItems(action, items) {
    if (!given(items)) return record(action);
    if (!visitor) return;
    const actions = [items].flat().map((item) => ({
      ...subjects(typeof item === "object" ? item : { item_id: item }),
      url: location.origin,
      action,
      time: new Date(),
    }));
    send(actions);
  }

  const tag = (name) => document.querySelector(`meta[name="aislemap:${name}"]`)?.content;

  function subjects(details) {
    const about = Object.fromEntries(SUBJECTS.map((name) => [name, text(details[name])]));
    if (about.item_id) about.store ||= text(tag("store"));
    return about;
  }

  // Dwell is the time for which the page was visible. The view is sent again, under its first time, to update it.
  function sendDwell() {
    if (!visitor || visibleSince === null) return;
    page.dwell += performance.now() - visibleSince;
    visibleSince = null;
    send([{ ...page.about, action: "view", time: page.time, dwell_seconds: page.dwell / 1000 }], page.session);
  }

  function watchVisibility() {
    if (document.hidden) sendDwell();
    else if (visitor && page) visibleSince ??= performance.now();
  }

  function view(argument) {
    if (!visitor) return;
    sendDwell();
    const details = { ...given(argument) };
    const tags = Object.fromEntries(SUBJECTS.map((name) => [name, tag(name)]));
    // An application that says what a route shows may have left the last route's tags in place.
    const isDescribed = SUBJECTS.some((name) => details[name]);
    for (const name of SUBJECTS) if (!isDescribed || tags[name] !== tagsSeen[name]) details[name] ??= tags[name];
    tagsSeen = tags;
    const about = { url: text(location.href.split("#")[0], 4000), title: text(document.title), ...subjects(details) };
    page = { about, time: new Date(), session: session(), dwell: 0 };
    send([{ ...about, action: "view", time: page.time }], page.session);
    watchVisibility();
    if (dataset.searchParameter) search(new URLSearchParams(location.search).get(dataset.searchParameter));
  }

  function search(terms) {
    if (text(terms).trim()) record("search", { terms: text(terms) });
  }

  const userOf = ({ user, token }) => (user ? { user: String(user), token: text(token) } : null);

  function consent(argument) {
    const named = argument instanceof Event ? signedIn : userOf(argument ?? {});
    const next = named ?? {};
    if (visitor && visitor.user !== next.user) stop();
    signedIn = named;
    if (named && read(WITHDRAWALS)) sendWithdrawals();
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
    signedIn = null;
  }

  function withdraw(argument) {
    const named = userOf(given(argument) ?? {}) ?? signedIn;
    forget();
    const sessions = read(SESSIONS)?.ids ?? [];
    write(SESSIONS, null);
    const earlier = (read(WITHDRAWALS) ?? []).filter(({ user }) => !named?.token || user !== named.user);
    const anonymous = batches(sessions.reverse(), SESSIONS_A_MESSAGE).map((batch) => ({ sessions: batch }));
    const messages = [...(named ? [{ sessions: [], ...named }] : []), ...anonymous, ...earlier];
    write(WITHDRAWALS, messages.length ? messages : null);
    return sendWithdrawals();
  }

  // A withdrawal is kept until the collector takes it, and tried again on each later page, with any newer token.
  async function sendWithdrawals() {
    let taken = true;
    for (const message of read(WITHDRAWALS) ?? []) {
      let status = await post("withdraw", message);
      if (status === 403 && message.user && message.user === signedIn?.user) status = await post("withdraw", { ...message, ...signedIn });
      taken &&= status === 204;
      if (status !== 204) continue;
      const left = (read(WITHDRAWALS) ?? []).filter((other) => JSON.stringify(other) !== JSON.stringify(message));
      write(WITHDRAWALS, left.length ? left : null);
    }
    return taken;
  }

  const facts = Object.fromEntries([
    ...["save", "print", "favourite", "copy"].map((name) => [name, () => record(name)]),
    ...["cart", "purchase"].map((name) => [name, (items) => recordItems(name, items)]),
  ]);

  function clicked({ target }) {
    const marks = target.closest?.("[data-aislemap]")?.dataset;
    if (marks && Object.hasOwn(facts, marks.aislemap)) facts[marks.aislemap](marks.aislemapItem);
  }

  const shortcuts = { s: facts.save, d: facts.favourite };

  // No listener reads the selection, the clipboard or a form.
  addEventListener("copy", facts.copy, true);
  addEventListener("cut", facts.copy, true);
  addEventListener("beforeprint", facts.print);
  addEventListener("keydown", (event) => (event.ctrlKey || event.metaKey) && !event.repeat && shortcuts[event.key]?.(), true);
  addEventListener("click", clicked, true);
  addEventListener("pagehide", sendDwell);
  document.addEventListener("visibilitychange", watchVisibility);
  // A withdrawal in another tab, or while this page was in the back-forward cache, stops this page too.
  addEventListener("storage", (event) => (event.key ?? SESSIONS) === SESSIONS && !event.newValue && forget());
  addEventListener("pageshow", (event) => event.persisted && (read(SESSIONS)?.ids.includes(page?.session) ? view() : forget()));

  window.aislemap = { consent, stop, withdraw, view, search, ...facts };
  sendWithdrawals();
})();
