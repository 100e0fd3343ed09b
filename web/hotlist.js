// hotlist's browser client. `watch` polls a list with failover and a `localStorage` cache, and the
// `<hot-list>` custom element renders it.

/** @typedef {{rank: number, id: string, title: string, abstract: string, published_at: string,
 *   categories: string[], [field: string]: unknown}} Item
 * @typedef {{board: string, category: ?string, version: number, generated_at: string, total: number,
 *   items: Item[]}} List
 * @typedef {{list: List | null, status: "saved" | "fresh" | "stale" | "offline", error?: Error}} State
 * @typedef {{src?: string | string[], board?: string, category?: string, interval?: number, timeout?: number}} Options
 * @typedef {{board: string, category: string, lastBoard?: string, signal: AbortSignal}} Query */

/** How long lists with a lower version than the cached one are rejected. */
const OLDER_VERSION_TIMEOUT_MS = 60_000;
const MAX_SAVED_LISTS = 12;
const STORAGE_PREFIX = "hotlist:";

/** Returns the retry delay after `failureCount` consecutive failures. @param {number} failureCount */
const getBackoffSeconds = (failureCount) => Math.min(2 ** (failureCount - 1), 30);
/** Converts to milliseconds with ±25% jitter, so that clients do not poll in lockstep. @param {number} seconds */
const toJitteredMillis = (seconds) => seconds * (750 + 500 * Math.random());
/** Returns `text` as a number if that is greater than 0, and otherwise `undefined`. */
const parsePositiveNumber = (/** @type {unknown} */ text) => (Number(text) > 0 ? Number(text) : undefined);

/**
 * Fetches a JSON body and reports whether the server marked it stale. Throws on an error status or invalid JSON.
 * With `no-cache` the browser adds `If-None-Match` itself, which avoids a CORS preflight.
 * @param {URL | string} url
 */
export async function getJson(url, /** @type {AbortSignal} */ signal) {
  const response = await fetch(url, { cache: "no-cache", signal });
  const body = await response.json().catch(() => null);
  if (!response.ok || !body) throw new Error(`${url}: ${response.status} ${body?.error ?? "without usable JSON"}`);
  return { body, stale: /\bstale\b/i.test(response.headers.get("x-cache") ?? "") };
}

/** Fetches the whole list from a node's `/ranking` route, dropping any `limit` and `offset` in `url`. */
function fetchFromNode(/** @type {URL} */ url, /** @type {Query} */ { board, category, signal }) {
  const query = { ...Object.fromEntries(url.searchParams), board, category, limit: "", offset: "" };
  return getJson(new URL(`?${new URLSearchParams(Object.entries(query).filter(([, value]) => value))}`, url), signal);
}

/** Fetches a list from a static export, after looking up its path in the `index.json` at `indexUrl`. */
async function fetchFromExport(
  /** @type {URL} */ indexUrl,
  /** @type {Query} */ { board, category, lastBoard, signal },
) {
  /** @type {{board: string, category: string | null, path: string}[]} */
  const lists = (await getJson(indexUrl, signal)).body.lists;
  // An export has no default board, so fall back to the last one shown, then `hot`, then the first.
  const name = board || [lastBoard, "hot", lists[0]?.board].find((name) => lists.some((list) => list.board === name));
  const findEntry = (category = "") => lists.find((list) => list.board === name && (list.category ?? "") === category);
  const entry = findEntry(category) ?? findEntry();
  if (!entry) throw new Error(`${indexUrl}: no such board`);
  const { body, stale } = await getJson(new URL(entry.path, indexUrl), signal);
  // As on a node, an unknown category has an empty list.
  return { stale, body: category && !entry.category ? { ...body, category, total: 0, items: [] } : body };
}

/**
 * Returns the functions that may be able to fetch a list from `url`, in the order in which to try them.
 * A directory URL has several, because it can be either a node or an export.
 * @param {URL} url
 */
function createReaders(url) {
  const path = url.pathname.replace(/\/+$/, "");
  const withPath = (/** @type {string} */ path) => Object.assign(new URL(url), { pathname: path });
  const fetchListFile = (/** @type {Query} */ query) => {
    const board = path.match(/([^/]+)\/top\.json$/)?.[1];
    if (!board || (!query.category && (query.board || board) === board)) return getJson(url, query.signal);
    return fetchFromExport(new URL("../index.json", url), { ...query, board: query.board || board });
  };
  if (path.endsWith("/index.json")) return [fetchFromExport.bind(null, url)];
  if (path.endsWith(".json")) return [fetchListFile];
  const directoryReaders = [
    fetchFromNode.bind(null, withPath(`${path}/ranking`)),
    fetchFromExport.bind(null, withPath(`${path}/index.json`)),
  ];
  return path.endsWith("/ranking") ? [fetchFromNode.bind(null, withPath(path)), ...directoryReaders] : directoryReaders;
}

/**
 * Returns `text` as a URL if it resolves to http(s), and otherwise `undefined`. It uses the browser's own parser, so
 * an obfuscated `javascript:` URL is rejected too.
 * @param {unknown} text
 */
function parseHttpUrl(text) {
  try {
    const url = new URL(String(text), document.baseURI);
    if (typeof text === "string" && text.trim() && /^https?:$/.test(url.protocol)) return url;
  } catch {} // `text` is not a valid URL.
}

/** Parses `src` into endpoint URLs. The default is this module's directory. @param {Options["src"]} src */
function parseEndpointUrls(src) {
  const texts = Array.isArray(src) ? src : (src?.trim() || new URL(".", import.meta.url).href).split(/[\s,]+/);
  return texts.flatMap((text) => parseHttpUrl(text.replace(/^[\w.-]+:\d+(\/|$)/, "http://$&")) ?? []);
}

/**
 * Returns the first non-empty value of the query parameter `name` in `urls`. It applies to all endpoints, so that
 * they return the same list.
 * @param {URL[]} urls
 */
const findQueryParameter = (urls, name = "") => urls.map((url) => url.searchParams.get(name)).find(Boolean) ?? "";

const isItem = (/** @type {any} */ item) => typeof item?.id === "string" && Array.isArray(item.categories);
/** @param {any} list */
const isList = (list) => Number.isFinite(list?.version) && Array.isArray(list.items) && list.items.every(isItem);

/**
 * Reads a cache entry from `localStorage`. `behindSince` is the time at which the endpoints began to return only
 * versions lower than that of `list`.
 * @param {string} key @returns {{list: List, behindSince?: number} | undefined}
 */
function loadCacheEntry(key) {
  try {
    const cached = JSON.parse(localStorage.getItem(key) ?? "null");
    return isList(cached?.list) ? cached : undefined;
  } catch {} // Storage access is denied, or the entry is not valid JSON.
}

/** Writes a cache entry to `localStorage`, and evicts others to stay within `MAX_SAVED_LISTS`. */
function saveCacheEntry(/** @type {string} */ key, /** @type {object} */ cached) {
  try {
    // Remove the old entry first, so that it does not remain if the write exceeds the quota.
    localStorage.removeItem(key);
    const otherKeys = Object.keys(localStorage).filter((other) => other.startsWith(STORAGE_PREFIX));
    for (const other of otherKeys.slice(MAX_SAVED_LISTS - 1)) localStorage.removeItem(other);
    localStorage.setItem(key, JSON.stringify(cached));
  } catch {} // Storage access is denied, or the quota is exceeded.
}

/**
 * Polls a list. Calls `listener` immediately with the cached list, if there is one, and then after every poll.
 * Returns a function that stops polling.
 */
export function watch(/** @type {Options} */ options, /** @type {(state: State) => void} */ listener) {
  const urls = parseEndpointUrls(options.src);
  const board = options.board || findQueryParameter(urls, "board");
  const category = options.category || findQueryParameter(urls, "category");
  const endpoints = urls.map((url) => ({ readers: createReaders(url), failureCount: 0, retryAt: 0 }));
  const key = STORAGE_PREFIX + JSON.stringify([urls, board, category]);
  let cached = loadCacheEntry(key);
  let [failureCount, timer, isPolling] = [0, 0, false];
  const abortController = new AbortController();

  /** Returns the result of the first reader that yields a list. If all fail, backs off and returns the first error. */
  async function fetchFromEndpoint(/** @type {(typeof endpoints)[0]} */ endpoint) {
    const signal = AbortSignal.timeout(Math.ceil(1000 * (options.timeout || 4)));
    let error;
    for (const read of endpoint.readers) {
      try {
        const result = await read({ board, category, lastBoard: cached?.list.board, signal });
        if (!isList(result.body)) throw new Error("the response is not a list");
        Object.assign(endpoint, { readers: [read], failureCount: 0, retryAt: 0 });
        return result;
      } catch (cause) {
        error ??= cause;
      }
    }
    endpoint.retryAt = Date.now() + toJitteredMillis(getBackoffSeconds(++endpoint.failureCount));
    return /** @type {Error} */ (error);
  }

  /**
   * Caches `list` and returns true, unless its version is lower than the cached one. Lower versions are rejected only
   * for `OLDER_VERSION_TIMEOUT_MS`, because the cached version may come from a server clock that was ahead.
   * @param {List} list
   */
  function acceptList(list) {
    const behindSince = cached && list.version < cached.list.version ? (cached.behindSince ?? Date.now()) : 0;
    const isRejected = behindSince && Math.abs(Date.now() - behindSince) < OLDER_VERSION_TIMEOUT_MS;
    if (list.version === cached?.list.version && !cached.behindSince) return true;
    cached = cached && isRejected ? { list: cached.list, behindSince } : { list };
    saveCacheEntry(key, cached);
    return !isRejected;
  }

  /**
   * Tries the endpoints in order until one returns an acceptable list. Endpoints in backoff are tried last.
   * @returns {Promise<Omit<State, "list">>}
   */
  async function pollEndpoints() {
    const getBackoffSortKey = (/** @type {(typeof endpoints)[0]} */ endpoint) => Number(endpoint.retryAt > Date.now());
    let [error, receivedOlderList] = [new Error("src has no http(s) address"), false];
    for (const endpoint of [...endpoints].sort((a, b) => getBackoffSortKey(a) - getBackoffSortKey(b))) {
      const result = await fetchFromEndpoint(endpoint);
      if (abortController.signal.aborted) break;
      if (result instanceof Error) error = result;
      else if (acceptList(result.body)) return { status: result.stale ? "stale" : "fresh" };
      else receivedOlderList = true;
    }
    return receivedOlderList ? { status: "saved" } : { status: "offline", error };
  }

  /** Polls once, schedules the next poll and notifies `listener`. Does nothing while the tab is hidden. */
  async function poll() {
    clearTimeout(timer);
    if (isPolling || document.hidden || abortController.signal.aborted) return;
    isPolling = true;
    const outcome = await pollEndpoints();
    isPolling = false;
    if (abortController.signal.aborted) return;
    failureCount = outcome.error ? failureCount + 1 : 0;
    timer = setTimeout(poll, toJitteredMillis(failureCount ? getBackoffSeconds(failureCount) : options.interval || 10));
    listener({ list: cached?.list ?? null, ...outcome });
  }

  if (cached) listener({ list: cached.list, status: "saved" });
  document.addEventListener("visibilitychange", poll, { signal: abortController.signal });
  addEventListener("online", poll, { signal: abortController.signal });
  poll();
  return () => abortController.abort();
}

// biome-ignore format: keeps each locale's messages on a few lines
const MESSAGES = {
  en: { previous: "Previous", next: "Next", age: "Updated ", empty: "Nothing here yet.",
    stale: "This list may be out of date.", offline: "The server is not answering. This is the last list it sent.",
    failed: "The list could not be loaded. Trying again." },
  zh: { previous: "上一页", next: "下一页", age: "更新时间：", empty: "暂无内容。", stale: "榜单可能已过期。",
    offline: "服务器没有响应，显示的是上次的榜单。", failed: "榜单加载失败，正在重试。" },
};

// `:where` has zero specificity, so any rule of the host page overrides these.
const styleSheet = new CSSStyleSheet();
styleSheet.replaceSync(`
:where(hot-list:not([hidden])) { display: block; overflow-wrap: anywhere }
:where(.hl-list) { margin: 0; padding: 0; list-style: none; overflow-anchor: none }
:where(.hl-row) { display: flex; gap: .75em; align-items: start; padding: .6em 0 }
:where(.hl-rank) { flex: none; min-width: 1.75em; text-align: end; font-variant-numeric: tabular-nums }
:where(.hl-text) { flex: 1; min-width: 0 }
:where(.hl-abstract, .hl-meta, .hl-age, .hl-notice) { margin: .2em 0 0; font-size: .875em; opacity: .75 }
:where(.hl-meta) { display: flex; flex-wrap: wrap; gap: 0 1em; align-items: baseline }
:where(.hl-image) { flex: none; width: 5em; height: 3.75em; object-fit: cover; border-radius: .4em }
:where(.hl-pager) { display: flex; gap: 1em; align-items: center; justify-content: center }
:where(.hl-pager [aria-disabled=true]) { opacity: .4 }
hot-list [hidden] { display: none !important }`);

/** Creates a `tag` element with the class `hl-${name}` and the given children. */
function createElement(
  /** @type {string} */ tag,
  /** @type {string} */ name,
  /** @type {(Node | string)[]} */ ...children
) {
  const element = Object.assign(document.createElement(tag), { className: `hl-${name}` });
  element.append(...children);
  return element;
}

/**
 * Updates and returns the descendant of `parent` with the class `hl-${name}`. A null `text` leaves its content as it
 * is, and a falsy attribute value removes that attribute. Writes only values that differ, which preserves text
 * selections and avoids repeated screen reader announcements.
 * @param {Element} parent
 */
function updateElement(parent, /** @type {string} */ name, /** @type {?string} */ text, attributes = {}) {
  const element = /** @type {Element} */ (parent.querySelector(`.hl-${name}`));
  if (text !== null && element.textContent !== text) element.textContent = text;
  for (const [key, value] of Object.entries(attributes)) {
    if (!value) element.removeAttribute(key);
    else if (element.getAttribute(key) !== String(value)) element.setAttribute(key, String(value));
  }
  return element;
}

/** Formats the ISO 8601 `time` relative to now, such as "3 hours ago". */
function formatRelativeTime(/** @type {string} */ time, /** @type {string} */ locale) {
  const seconds = Math.max(0, (Date.now() - Date.parse(time)) / 1000) || 0;
  const units = /** @type {const} */ ({ year: 31_557_600, day: 86_400, hour: 3600, minute: 60 });
  const [unit, unitSeconds] = Object.entries(units).find(([, unitSeconds]) => seconds >= unitSeconds) ?? ["second", 1];
  const format = new Intl.RelativeTimeFormat(locale, { numeric: seconds < 1 ? "auto" : "always" });
  return format.format(-Math.floor(seconds / unitSeconds), /** @type {"day"} */ (unit));
}

/**
 * Returns "zh" if `text` has Han characters but no kana or Hangul, and otherwise "". Without a `lang` attribute, a
 * browser may render Chinese with Japanese glyphs.
 * @param {string} text
 */
export const languageOf = (text) => (/\p{sc=Han}/u.test(text) && !/[ぁ-ヺ가-힣]/.test(text) ? "zh" : "");

/** Creates the empty elements of one list row. */
function createRow() {
  const image = createElement("img", "image");
  Object.assign(image, { alt: "", loading: "lazy", onerror: () => image.setAttribute("hidden", "") });
  const text = createElement(
    "div",
    "text",
    createElement("a", "title"),
    createElement("p", "abstract"),
    createElement("p", "meta"),
  );
  return createElement("li", "row", createElement("span", "rank"), text, image);
}

/**
 * Renders `item` into a row from `createRow`.
 * @param {HTMLElement} row @param {Item} item @param {string} locale @param {string} pageLanguage
 */
function updateRow(row, item, locale, pageLanguage) {
  const lang = !/^(zh|ja|ko)/i.test(pageLanguage) && languageOf(item.title + item.abstract);
  Object.assign(row.dataset, { id: item.id, rank: item.rank });
  updateElement(row, "rank", String(item.rank));
  updateElement(row, "title", item.title, { href: parseHttpUrl(item.url), lang, dir: "auto" });
  updateElement(row, "abstract", item.abstract, { lang, dir: "auto" });
  const src = parseHttpUrl(item.image)?.href;
  if (!src || updateElement(row, "image", null).getAttribute("src") !== src) {
    updateElement(row, "image", null, { src, hidden: !src });
  }
  const metadataElements = item.categories.map((name) => createElement("span", "category", name));
  for (const [name, value] of Object.entries(item)) {
    if (typeof value !== "number" || name === "rank") continue;
    const number = createElement("b", "number", value.toLocaleString(locale));
    metadataElements.push(createElement("span", `field hl-field-${name}`, number, ` ${name}`));
  }
  const time = Object.assign(createElement("time", "time", formatRelativeTime(item.published_at, locale)), {
    dateTime: item.published_at,
  });
  updateElement(row, "meta", null).replaceChildren(...metadataElements, time);
}

/** Renders a list. Dispatches a `change` event, with the `State` as its `detail`, after every poll. */
export class HotList extends HTMLElement {
  static observedAttributes = ["src", "board", "category", "interval", "timeout", "limit", "page-size"];
  #state = /** @type {State} */ ({ list: null, status: "saved" });
  #stopWatching = () => {};
  #pageIndex = 0;
  #list = Object.assign(createElement("ol", "list"), { tabIndex: -1 });
  #pager = createElement(
    "div",
    "pager",
    this.#createPageButton("previous", -1),
    createElement("span", "range"),
    this.#createPageButton("next", 1),
  );
  #view = createElement(
    "div",
    "view",
    createElement("p", "notice"),
    createElement("p", "age"),
    this.#list,
    createElement("p", "empty"),
    this.#pager,
  );
  #attributeChangeCount = 0;
  #readAttribute = (name = "") => this.getAttribute(name) ?? "";

  connectedCallback() {
    const root = /** @type {Document | ShadowRoot} */ (this.getRootNode());
    if (!root.adoptedStyleSheets.includes(styleSheet)) {
      root.adoptedStyleSheets = [...root.adoptedStyleSheets, styleSheet];
    }
    this.attributeChangedCallback();
  }

  disconnectedCallback() {
    this.#stopWatching();
  }

  async attributeChangedCallback() {
    const changeCount = ++this.#attributeChangeCount;
    await null; // Wait one microtask, so that attributes set together cause a single restart.
    this.#stopWatching();
    if (changeCount !== this.#attributeChangeCount || !this.isConnected) return;
    const [src, board, category, interval, timeout] = HotList.observedAttributes.map((name) =>
      this.#readAttribute(name),
    );
    this.#pageIndex = 0;
    this.#list.ariaBusy = "true";
    this.#stopWatching = watch(
      { src, board, category, interval: parsePositiveNumber(interval), timeout: parsePositiveNumber(timeout) },
      (state) => {
        if (state.error && state.error.message !== this.#state.error?.message) console.warn("hot-list:", state.error);
        this.#state = state;
        this.#render(!this.#list.ariaBusy);
        this.dispatchEvent(new CustomEvent("change", { detail: state }));
      },
    );
  }

  /** Creates a button that moves `step` pages and scrolls the element's top into view if it is above the viewport. */
  #createPageButton(/** @type {string} */ name, /** @type {number} */ step) {
    const onclick = () => {
      const pageIndex = this.#pageIndex + step;
      this.#render(false, pageIndex);
      if (pageIndex === this.#pageIndex && this.getBoundingClientRect().top < 0) this.scrollIntoView();
    };
    return Object.assign(createElement("button", name), { type: "button", onclick });
  }

  /** Renders the current state at the zero-based `pageIndex`, which is clamped to the existing pages. */
  #render(shouldAnimate = false, pageIndex = this.#pageIndex) {
    const { list, status } = this.#state;
    const language = this.closest("[lang]")?.getAttribute("lang") ?? "";
    const locale = /^zh/i.test(language) ? "zh" : "en";
    const [messages, view] = [MESSAGES[locale], this.#view];
    const limit =
      this.#readAttribute("limit") || findQueryParameter(parseEndpointUrls(this.#readAttribute("src")), "limit");
    const items = list?.items.slice(0, parsePositiveNumber(limit));
    const total = items?.length ?? 0;
    const pageSize = Math.ceil(parsePositiveNumber(this.#readAttribute("page-size")) ?? (total || 1));
    this.#pageIndex = Math.max(0, Math.min(pageIndex, Math.ceil(total / pageSize) - 1));
    const [start, end] = [this.#pageIndex * pageSize, Math.min((this.#pageIndex + 1) * pageSize, total)];

    // Keep the element's fallback content until there is a list to replace it.
    if (view.parentNode !== this) this.append(view);
    while (list && view.previousSibling) view.previousSibling.remove();
    this.dataset.status = status;
    const offlineNotice = list ? messages.offline : messages.failed;
    const notice = { saved: "", fresh: "", stale: messages.stale, offline: offlineNotice }[status];
    updateElement(view, "notice", notice, { role: "status" });
    updateElement(view, "age", list ? messages.age + formatRelativeTime(list.generated_at, locale) : "", {
      hidden: !list,
    });
    updateElement(view, "empty", messages.empty, { hidden: !list || total > 0 });
    updateElement(view, "list", null, { role: "list", "aria-busy": false });
    updateElement(view, "pager", null, { hidden: total <= pageSize });
    updateElement(view, "previous", messages.previous, { "aria-disabled": start === 0 });
    updateElement(view, "range", `${start + 1}–${end} / ${total}`, { "aria-live": "polite" });
    updateElement(view, "next", messages.next, { "aria-disabled": end === total });
    reconcileRows(
      this.#list,
      items?.slice(start, end) ?? [],
      (row, item) => updateRow(row, item, locale, language),
      shouldAnimate,
    );
  }
}

/**
 * Makes the rows of `list` match `items`. Reuses the existing row of each article id and preserves the focus. If
 * `shouldAnimate` is set, moved rows slide to their new positions and new rows fade in.
 * @param {HTMLElement} list @param {Item[]} items @param {(row: HTMLElement, item: Item) => void} renderRow
 */
function reconcileRows(list, items, renderRow, shouldAnimate = false) {
  const previousRows = new Map(
    [...list.querySelectorAll("li")].map((row) => [row.dataset.id, { row, top: row.offsetTop }]),
  );
  const focused = /** @type {HTMLElement} */ (/** @type {Document} */ (list.getRootNode()).activeElement);
  const hadFocus = list.contains(focused);
  const rows = items.map((item) => previousRows.get(item.id)?.row ?? createRow());
  for (const { row } of previousRows.values()) if (!rows.includes(row)) row.remove();
  rows.forEach((row, index) => {
    renderRow(row, items[index]);
    if (list.children[index] !== row) list.insertBefore(row, list.children[index] ?? null);
  });
  if (hadFocus) (list.contains(focused) ? focused : list).focus({ preventScroll: true });
  if (!shouldAnimate || matchMedia("(prefers-reduced-motion: reduce)").matches) return;
  for (const row of rows) {
    const offsetY = (previousRows.get(row.dataset.id)?.top ?? Number.NaN) - row.offsetTop;
    const keyframes = offsetY ? { transform: [`translateY(${offsetY}px)`, "none"] } : { opacity: [0, 1] };
    if (offsetY !== 0) row.animate(keyframes, { duration: 500, easing: "ease-in-out" });
  }
}

if (!customElements.get("hot-list")) customElements.define("hot-list", HotList);
