// Keeps what a person has typed or chosen through a reload, in this tab's own storage.

const PREFIX = "draft of ";

/** Fills the fields in `element` from the draft, and saves each later change. */
export function keepDraft(key, element) {
  const fields = [...element.querySelectorAll("textarea, input:not(.unsaved)")];
  const property = (field) => (["radio", "checkbox"].includes(field.type) ? "checked" : "value");
  const saved = JSON.parse(sessionStorage.getItem(PREFIX + key));
  if (saved?.length === fields.length)
    for (const [place, field] of fields.entries()) field[property(field)] = saved[place];
  element.addEventListener("input", () =>
    sessionStorage.setItem(
      PREFIX + key,
      JSON.stringify(fields.map((each) => each[property(each)])),
    ),
  );
}

export const dropDraft = (key) => sessionStorage.removeItem(PREFIX + key);

/** One person's drafts are never shown to the next. */
export function keepDraftsOf(name) {
  if (sessionStorage.getItem("writer") !== JSON.stringify(name)) sessionStorage.clear();
  sessionStorage.setItem("writer", JSON.stringify(name));
}
