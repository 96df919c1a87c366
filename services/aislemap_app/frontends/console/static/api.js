// What the pages' scripts share.

export const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

// Posts to the console's API. A failure throws an Error with the server's own message and `reason`.
export async function post(name, body) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`/api/${name}`, options).catch(() => {
    throw new Error("The console does not answer.");
  });
  if (response.ok) return response;
  const { message, reason } = await response.json();
  throw Object.assign(new Error(`${message[0].toUpperCase()}${message.slice(1)}.`), { reason });
}

export const call = async (name, body) => (await post(name, body)).json();

// A part of this page as the server would draw it now, so that only the templates say how things look.
export async function redrawn(selector, query = {}) {
  const response = await fetch(`?${new URLSearchParams(query)}`);
  return new DOMParser().parseFromString(await response.text(), "text/html").querySelector(selector);
}
