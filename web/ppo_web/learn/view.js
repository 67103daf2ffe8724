// The Learn view: the server renders the lesson's HTML, and widgets mount in its placeholders.

import { getJson } from "../core/api.js";
import { combineDisposers, createElement } from "../core/dom.js";
import { setParams, state } from "../core/store.js";
import { buildUrl } from "../core/url-state.js";
import { createLink } from "../ui/link.js";
import { mountClipCurve } from "./clip-curve.js";
import { mountClipAblation, mountLadder } from "./ladder.js";
import { mountVariance } from "./variance.js";
import { mountWorkedExample } from "./worked-example.js";

/** @type {Record<string, (container: Element) => Dispose>} */
const WIDGETS = {
  ladder: mountLadder,
  variance: mountVariance,
  clip: mountClipCurve,
  ablation: mountClipAblation,
  example: mountWorkedExample,
};

/**
 * Mounts this module's view, and returns its dispose function.
 * @param {HTMLElement} container The parent element.
 */
export async function mountView(container) {
  /** @type {Api["Lesson"]} */
  const lesson = await getJson("/api/learn/lesson");
  const article = createElement("article", { class: "lesson" });
  // innerHTML is safe here: the lesson ships with the package and contains no user input.
  article.innerHTML = lesson.html;
  const sections = [...article.querySelectorAll("section")];
  const contents = createTableOfContents(sections);
  container.append(createElement("div", { class: "learn" }, contents.element, article));
  const disposers = Object.entries(WIDGETS).flatMap(([name, mountWidget]) =>
    [...article.querySelectorAll(`[data-widget="${name}"]`)].map((placeholder) =>
      mountWidget(placeholder),
    ),
  );
  sections.find(({ dataset }) => dataset.section === state.params.section)?.scrollIntoView();
  return combineDisposers(contents.dispose, ...disposers);
}

/** @param {HTMLElement[]} sections */
function createTableOfContents(sections) {
  const links = sections.map((element) => {
    const { section = "", title } = element.dataset;
    const navigateToSection = () => {
      setParams({ section });
      element.scrollIntoView();
    };
    return createLink({ href: buildUrl({ params: { section } }) }, navigateToSection, title);
  });
  const sectionObserver = new IntersectionObserver(
    (entries) => {
      for (const { target, isIntersecting } of entries) {
        const index = sections.indexOf(/** @type {HTMLElement} */ (target));
        links[index].ariaCurrent = isIntersecting ? "location" : null;
      }
    },
    { rootMargin: "-30% 0px -70% 0px" },
  );
  for (const section of sections) sectionObserver.observe(section);
  const items = links.map((item) => createElement("li", {}, item));
  return {
    element: createElement(
      "nav",
      { class: "lesson-contents", "aria-label": "Lesson" },
      createElement("ol", {}, items),
    ),
    dispose: () => sectionObserver.disconnect(),
  };
}
