// The board and category tabs around a <hot-list>. The selection is stored in the URL's query string, so that each
// list can be linked to.

import { getJson, languageOf } from "./hotlist.js";

/**
 * @typedef {{name: string, categories: {name: string}[]}} Board
 * @typedef {{default: string, boards: Board[]}} Boards
 */

/** The category filter is shown only for a board with at least this many categories. */
const MIN_CATEGORIES_FOR_FILTER = 25;
const BOARDS_REFRESH_INTERVAL_MS = 30_000;
const BOARDS_TIMEOUT_MS = 4000;

/** Returns the first element that matches `selector`, which must exist. */
const queryElement = (/** @type {string} */ selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
const widget = queryElement("hot-list");
const filterInput = /** @type {HTMLInputElement} */ (queryElement("#filter"));

const initialQuery = new URLSearchParams(location.search);
const selection = { board: initialQuery.get("board") ?? "", category: initialQuery.get("category") ?? "" };
/** The most recent response from `/boards`. @type {Boards} */
let boardIndex = { default: "", boards: [] };
let nextBoardsRefreshAt = 0;

/**
 * Makes the tabs in `group` match `values`, and checks the one for `selectedValue`. Tabs are radio buttons, so the
 * group is a single tab stop and supports the arrow keys.
 * @param {HTMLElement} group @param {keyof typeof selection} name
 * @param {string[]} values @param {string} selectedValue
 */
function renderTabs(group, name, values, selectedValue) {
  const existingTabs = new Map([...group.querySelectorAll("input")].map((input) => [input.value, input.parentElement]));
  const expectedValues = new Set(values);
  for (const [value, tab] of existingTabs) if (!expectedValues.has(value)) tab?.remove();
  // Existing tabs that are in the right position are not reinserted, so they keep the focus.
  let nextTab = group.firstElementChild;
  for (const value of values) {
    const tab = existingTabs.get(value) ?? createTab(name, value);
    if (tab === nextTab) nextTab = tab.nextElementSibling;
    else group.insertBefore(tab, nextTab);
  }
  for (const input of group.querySelectorAll("input")) input.checked = input.value === selectedValue;
}

/** Creates a tab that sets `selection[name]` to `value`. @param {keyof typeof selection} name @param {string} value */
function createTab(name, value) {
  const input = Object.assign(document.createElement("input"), { type: "radio", name, value });
  input.addEventListener("change", () => {
    selection[name] = value;
    applySelection();
  });
  const tab = document.createElement("label");
  tab.append(input, setLabel(document.createElement("span"), value || "All"));
  return tab;
}

/** Sets the text and `lang` of `element`, and returns it. @param {HTMLElement} element @param {string} text */
const setLabel = (element, text) => Object.assign(element, { textContent: text, lang: languageOf(text) || "en" });

/** Renders the board tabs, and the category tabs of the selected board that match the filter. */
function renderBoardsAndCategories() {
  const board = selection.board || boardIndex.default;
  const boards = boardIndex.boards.map(({ name }) => name);
  renderTabs(queryElement("#boards"), "board", boards, board);
  queryElement("#boards").hidden = boards.length === 0 || (boards.length === 1 && boards[0] === board);

  const names = boardIndex.boards.find(({ name }) => name === board)?.categories.map(({ name }) => name) ?? [];
  filterInput.hidden = names.length < MIN_CATEGORIES_FOR_FILTER;
  const searchText = filterInput.hidden ? "" : filterInput.value.trim().toLowerCase();
  // The selected category keeps its tab even if it has no articles or does not match the filter.
  const matchingNames = names.filter((name) => name === selection.category || name.toLowerCase().includes(searchText));
  const missingNames = selection.category && !names.includes(selection.category) ? [selection.category] : [];
  renderTabs(queryElement("#categories"), "category", ["", ...missingNames, ...matchingNames], selection.category);
}

/** Applies `selection` to the widget, the heading, the title, the JSON link, the tabs and the URL. */
function applySelection() {
  for (const [name, value] of Object.entries(selection)) widget.setAttribute(name, value);
  const query = new URLSearchParams(Object.entries(selection).filter(([, value]) => value)).toString();
  const search = query && `?${query}`;
  setLabel(queryElement("#heading"), selection.category || "All categories");
  document.title = [selection.category, selection.board, "What’s hot"].filter(Boolean).join(" · ");
  queryElement("#json").setAttribute("href", `ranking${search}`);
  renderBoardsAndCategories();
  history.replaceState(null, "", search || location.pathname);
}

/** Fetches `/boards` and renders the tabs. After a success, does nothing for `BOARDS_REFRESH_INTERVAL_MS`. */
async function loadBoards() {
  if (Date.now() < nextBoardsRefreshAt) return;
  nextBoardsRefreshAt = Date.now() + BOARDS_REFRESH_INTERVAL_MS;
  try {
    const isFirstLoad = boardIndex.boards.length === 0;
    boardIndex = (await getJson("boards", AbortSignal.timeout(BOARDS_TIMEOUT_MS))).body;
    renderBoardsAndCategories();
    if (isFirstLoad) scrollToSelectedCategory();
  } catch {
    // The widget reports the outage. Keep the current tabs and retry on the next call.
    nextBoardsRefreshAt = 0;
  }
}

/**
 * Scrolls the category group to the selected tab. `scrollIntoView` would also scroll the page and move the starting
 * point for keyboard navigation.
 */
function scrollToSelectedCategory() {
  const tab = /** @type {HTMLElement} */ (queryElement("#categories :checked").parentElement);
  const group = queryElement("#categories");
  group.scrollTo(tab.offsetLeft - group.clientWidth / 3, tab.offsetTop - group.clientHeight / 3);
}

filterInput.addEventListener("input", renderBoardsAndCategories);
// Refresh after the widget's polls, so that these requests also pause in a hidden tab and back off during an outage.
widget.addEventListener("change", loadBoards);
applySelection();
loadBoards();
