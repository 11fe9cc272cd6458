// Sending a change to the server, which may want its password. That is kept until the tab is closed.

export function warn(text) {
  const banner = document.querySelector("#warning");
  banner.hidden = !text;
  if (banner.textContent !== (text ?? "")) banner.textContent = text ?? "";
}

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

function askPassword(why) {
  const dialog = document.querySelector("#password");
  const input = dialog.querySelector("input");
  dialog.querySelector("p").textContent = sentence(why);
  [dialog.returnValue, input.value] = ["", ""];
  dialog.showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "send" ? input.value : null), { once: true }),
  );
}

/** Resolves to why the change was not saved, or to null. */
export async function write(path, change) {
  for (;;) {
    const body = JSON.stringify({ ...change, password: sessionStorage.getItem("password") ?? "" });
    let response;
    try {
      response = await fetch(path, { method: "POST", headers: { "Content-Type": "application/json" }, body });
    } catch {
      return "Not saved: the fleet server does not answer.";
    }
    if (response.ok) return null;
    const why = await response.text();
    const password = response.status === 401 ? await askPassword(why) : null;
    if (password === null) return `Not saved: ${why}`;
    sessionStorage.setItem("password", password);
  }
}
