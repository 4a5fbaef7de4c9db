// SPDX-License-Identifier: BSD-3-Clause
// Building the page. Every string becomes a text node here, defused, so none is ever markup.
import { defused, sentence, shellWord } from "./phrases.js";

export type Content = Node | string | null | undefined | false | Content[];
export type Tone = "good" | "info" | "warning" | "danger";
type Attributes = Record<string, string | number>;

export function fill<E extends Element>(element: E, ...content: Content[]): E {
    const nodes = (part: Content): (Node | string)[] =>
        !part ? [] : Array.isArray(part) ? part.flatMap(nodes) : [typeof part === "string" ? defused(part) : part];
    element.replaceChildren(...nodes(content));
    return element;
}

function dress<E extends Element>(element: E, attributes: Attributes, content: Content[]): E {
    for (const [key, value] of Object.entries(attributes))
        element.setAttribute(key, defused(String(value)));
    return fill(element, content);
}

export function html<K extends keyof HTMLElementTagNameMap>(
    tag: K, attributes: Attributes = {}, ...content: Content[]
): HTMLElementTagNameMap[K] {
    return dress(document.createElement(tag), attributes, content);
}

export function svg(tag: string, attributes: Attributes, ...content: Content[]): SVGElement {
    return dress(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, content);
}

const CIRCLE = "M12 2a10 10 0 1 0 0 20a10 10 0 0 0 0-20z";

/** Each tone has a shape of its own, for those who cannot tell the colours apart. */
const SHAPES = {
    good: `${CIRCLE}M7.5 12.5l3 3l6-7`,
    info: `${CIRCLE}M12 11v6M12 7.5v.1`,
    warning: "M12 3l10.5 18h-21zM12 10v5M12 18v.1",
    danger: "M8 2h8l6 6v8l-6 6h-8l-6-6v-8zM9 9l6 6M15 9l-6 6",
    lock: "M5 11h14v10h-14zM8 11v-4a4 4 0 0 1 8 0v4",
    folder: "M2 5h7l2 3h11v12h-20z",
    file: "M5 2h9l5 5v15h-14zM14 2v5h5",
};

export function icon(shape: keyof typeof SHAPES, place: Attributes = {}): SVGElement {
    return svg("svg", { class: `icon ${shape}`, viewBox: "0 0 24 24", "aria-hidden": "true", ...place },
        svg("path", { d: SHAPES[shape] }));
}

export const paragraph = (...content: Content[]): HTMLElement => html("p", {}, content);
export const aside = (...content: Content[]): HTMLElement => html("p", { class: "muted" }, content);
export const buttons = (...content: Content[]): HTMLElement => html("div", { class: "buttons" }, content);

/** Somebody else's text, which cannot change the direction of what surrounds it. */
export const quoted = (text: string): HTMLElement => html("bdi", {}, text);

export function bullets(...items: Content[]): HTMLElement {
    return html("ul", {}, items.map(item => item && html("li", {}, item)));
}

export function marked(tone: Tone | "lock", ...content: Content[]): HTMLElement {
    return html("span", { class: "marked" }, icon(tone), html("span", {}, content));
}

export function button(label: string, press: () => void, kind = "secondary", about = ""): HTMLButtonElement {
    const element = html("button", { type: "button", class: kind }, label);
    if (about)
        element.setAttribute("aria-label", defused(`${label}: ${about}`));
    element.onclick = press;
    return element;
}

export function card(title: Content, ...content: Content[]): HTMLElement {
    return html("section", { class: "card" }, html("h2", {}, title), content);
}

/** One sentence on a state, and then the next step. */
export function banner(tone: Tone, headline: Content, ...content: Content[]): HTMLElement {
    return html("div", { class: `banner ${tone}` }, icon(tone),
        html("div", {}, html("p", { class: "headline" }, headline), content));
}

/** What the command said: a sentence a line, with `this` set as code. */
export function said(text: string): Content {
    return text.split("\n").filter(line => line.trim()).map(line =>
        paragraph(sentence(line).split("`").map((part, i) => (i % 2 ? html("code", {}, part) : part))));
}

export function commandBox(words: string[]): HTMLElement {
    const code = html("code", {}, "sudo", words.map(word => [" ", html("span", {}, shellWord(word))]));
    const copy = button("Copy", () => {
        // The clipboard's own interface is missing where Cockpit has no TLS.
        getSelection()?.selectAllChildren(code);
        fill(copy, document.execCommand("copy") ? "Copied" : "Selected");
    }, "plain");
    copy.setAttribute("aria-live", "polite");
    return html("div", { class: "command" }, code, copy);
}

/** At a phone's width each row becomes a block. */
export function table(headings: string[], rows: Content[][]): HTMLElement {
    return html("table", { role: "table" },
        html("thead", {}, html("tr", { role: "row" },
            headings.map(heading => html("th", { scope: "col", role: "columnheader" }, heading)))),
        html("tbody", {}, rows.map(row =>
            html("tr", { role: "row" }, row.map(cell => html("td", { role: "cell" }, cell))))));
}

export function field(label: string, control: HTMLElement): HTMLElement {
    return html("label", { class: "field" }, html("span", {}, label), control);
}

/** Focuses that control or, if it has been drawn anew, the one that now has its name. */
export function refocus(control: Element, within: Element): void {
    const nameOf = (element: Element) => element.getAttribute("aria-label") ?? element.textContent;
    const controls = Array.from(within.querySelectorAll<HTMLElement>("a, button"));
    (controls.find(other => other === control) ?? controls.find(other => nameOf(other) === nameOf(control)) ??
        within.closest<HTMLElement>("[tabindex]"))?.focus({ preventScroll: true });
}

/** Redraws only if something differs, and keeps the keyboard's focus. */
export function update(element: HTMLElement, ...content: Content[]): void {
    const fresh = fill(element.cloneNode() as HTMLElement, content), focused = document.activeElement;
    if (fresh.isEqualNode(element))
        return;
    const hadFocus = element.contains(focused);
    fill(element, Array.from(fresh.childNodes));
    if (focused && hadFocus)
        refocus(focused, element);
}
