// Calls camtuner's HTTP API with the token from the page's link, and provides the DOM helpers that all pages share.

const TOKEN_STORAGE_KEY = "camtuner token";
const READ_TIMEOUT_MS = 4000;
const COMMAND_TIMEOUT_MS = 70_000;
// The token from the link. It is stored only after the server accepts it, so an outdated link cannot replace a valid one.
let unverifiedToken = null;

// Returns the token in `text`, which is a token, or a link or fragment that ends with one.
const extractToken = (text) => text.split("#").at(-1).replace(/[^\w-]/g, "");

// Moves the token from the URL's fragment to `unverifiedToken`, and removes it from the address bar.
function readTokenFromUrl() {
  if (location.hash.length > 1) {
    unverifiedToken = extractToken(location.hash);
    history.replaceState(null, "", location.pathname + location.search);
  }
}
readTokenFromUrl();
addEventListener("hashchange", readTokenFromUrl);

export const $ = (selector, root = document) => root.querySelector(selector);

export const hasStoredToken = () => localStorage.getItem(TOKEN_STORAGE_KEY) !== null;
export const deleteStoredToken = () => localStorage.removeItem(TOKEN_STORAGE_KEY);

// Makes the next request use the token in `text`, which is stored if the server accepts it.
export function submitToken(text) {
  unverifiedToken = extractToken(text);
}

export class UnauthorizedError extends Error {}
export class TokenRejectedError extends UnauthorizedError {}

// Returns the response and its parsed body. If the link's token is rejected, it retries with the stored token.
async function sendRequest(path, query, method, timeoutMs) {
  const token = unverifiedToken ?? localStorage.getItem(TOKEN_STORAGE_KEY);
  // Behind Home Assistant's ingress there is no token, and the custom header shows that the request is same-origin.
  const headers = { "X-Camtuner-Request": "1" };
  if (token) headers.Authorization = `Bearer ${token}`;
  const options = { method, headers, signal: AbortSignal.timeout(timeoutMs) };
  const response = await fetch(`api/${path}?${new URLSearchParams(query)}`, options);
  if (token !== null && token === unverifiedToken) {
    if (response.status !== 401) localStorage.setItem(TOKEN_STORAGE_KEY, token);
    unverifiedToken = null;
  }
  if (response.status === 401 && token !== localStorage.getItem(TOKEN_STORAGE_KEY)) {
    return sendRequest(path, query, method, timeoutMs);
  }
  if (response.headers.get("Content-Type") === "image/jpeg") {
    return [response, { blob: await response.blob(), captureTime: response.headers.get("X-Taken") }];
  }
  if (response.status === 401) return [response, null];
  if (response.ok && response.headers.get("Content-Type")?.startsWith("text/html")) return [response, await response.text()];
  return [response, await response.json()];
}

// Requests `api/<path>`, and returns the parsed JSON, the text of an HTML document, or `{ blob, captureTime }` for an image.
// Throws an error whose message is suitable for display. Its `details` are the JSON body, if the server sent one.
export async function callApi(path, query = {}, method = "GET", timeoutMs = method === "GET" ? READ_TIMEOUT_MS : COMMAND_TIMEOUT_MS) {
  const [response, body] = await sendRequest(path, query, method, timeoutMs).catch(() => {
    throw new Error("camtuner does not answer, so nothing here is live. It may have stopped.");
  });
  if (response.status === 401) {
    // camtuner's own 401 has a Bearer challenge. Any other comes from a proxy, such as Home Assistant's ingress.
    if (response.headers.get("WWW-Authenticate") === "Bearer") throw new TokenRejectedError($("meta[name=locked]").content);
    throw new UnauthorizedError("Your login has expired. Reload the page.");
  }
  if (!response.ok) throw Object.assign(new Error(body.error), { details: body });
  return body;
}

// Displays an image from `callApi` in the element `image`, and releases the previous one.
export function showImage(image, { blob, captureTime }) {
  const previousUrl = image.src;
  Object.assign(image, { src: URL.createObjectURL(blob), hidden: false, captureTime });
  URL.revokeObjectURL(previousUrl);
}

export function clearImage(image) {
  URL.revokeObjectURL(image.src);
  image.removeAttribute("src");
  Object.assign(image, { hidden: true, captureTime: null, requestedFrameAtS: null });
}

// Sets the text of `element`. Unless `verbatim` is set, text between backticks is formatted as code.
// Unchanged text is not replaced, so that a selection persists and a screen reader does not repeat it.
export function setText(element, text, { verbatim = false } = {}) {
  if (element.currentText === text) return;
  element.currentText = text;
  const parts = verbatim ? [text] : text.split(/`([^`]+)`/);
  const createCode = (textContent) => Object.assign(document.createElement("code"), { textContent });
  element.replaceChildren(...parts.map((part, index) => (index % 2 ? createCode(part) : part)));
}

// Displays `text` in the notice `element` with the CSS class `styleClass`, or hides the element if `text` is empty.
export function showNotice(element, text, styleClass = "trouble") {
  setText(element, text);
  element.hidden = !text;
  element.className = `notice ${styleClass}`;
}

// These use `aria-disabled`, because the `disabled` attribute would remove the keyboard focus.
export const setEnabled = (button, enabled) => button.setAttribute("aria-disabled", !enabled);
export const isEnabled = (button) => button.getAttribute("aria-disabled") !== "true";

// Calls `refresh` forever while the tab is visible, waiting `intervalMs` between calls.
// `showOutage` must mark the page's data as not current. It is called when a refresh fails or the tab is hidden.
export async function runRefreshLoop(refresh, intervalMs, showOutage) {
  const handleSuccess = () => {
    showNotice($("#notice"), "");
    document.body.className = "";
  };
  const handleError = (error) => {
    const isUnauthorized = error instanceof UnauthorizedError;
    showNotice($("#notice"), error.message);
    document.body.className = isUnauthorized ? "locked" : "stale";
    document.body.classList.toggle("signed-out", error instanceof TokenRejectedError);
    if (isUnauthorized) document.querySelectorAll(".frame img").forEach(clearImage);
    showOutage();
  };
  // A hidden tab is not refreshed, so its data is stale when it becomes visible again.
  document.addEventListener("visibilitychange", () => document.hidden && showOutage());
  for (;;) {
    if (!document.hidden) await refresh().then(handleSuccess, handleError);
    await new Promise((resolve) => setTimeout(resolve, intervalMs));
  }
}
