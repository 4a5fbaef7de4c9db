// SPDX-License-Identifier: BSD-3-Clause
// Parts of the page that wait for a command, and long lists a page at a time.
import { Failure } from "./command.js";
import { Content, banner, button, buttons, fill, html, paragraph, said } from "./elements.js";

const PAGE = 50;

// A command whose answer has no place left on the page is stopped. The check waits until the
// page is at rest, since an element is made before it is put in.
const waiting = new Map<Element, AbortController>();
new MutationObserver(() => setTimeout(() => {
    for (const [element, controller] of waiting)
        if (!element.isConnected)
            controller.abort();
})).observe(document.body, { childList: true, subtree: true });

export function spinner(text: string): HTMLElement {
    return html("p", { class: "waiting", role: "status" }, html("span", { class: "spinner" }), text);
}

export function trouble(error: unknown, next?: Content): HTMLElement {
    const problem = error instanceof Failure ? error.problem : null;
    const element =
        problem === "access-denied" || problem === "authentication-failed"
            ? banner("info", "This page needs administrative access.",
                paragraph("Choose “Limited access” at the top of Cockpit to turn it on, or log in as an administrator."))
            : problem === "not-found"
                ? banner("warning", "Redoubt is not installed on this machine.",
                    paragraph("Install the package redoubt, then come back here."))
                : problem
                    ? banner("warning", "The connection to the machine was lost.",
                        paragraph("Reload the page. A restore or rollback that has begun goes on by itself."))
                    : banner("warning", "That did not work.", said(error instanceof Error ? error.message : ""), next);
    element.setAttribute("role", "alert");
    return element;
}

export function loading(text: string, load: (signal: AbortSignal) => Promise<Content>): HTMLElement {
    const element = html("div", { class: "stack" });
    const attempt = async () => {
        const controller = new AbortController();
        waiting.set(fill(element, spinner(text)), controller);
        try {
            fill(element, await load(controller.signal));
        } catch (error) {
            fill(element, trouble(error, buttons(button("Try again", attempt))));
        }
        waiting.delete(element);
    };
    void attempt();
    return element;
}

/** The command's remarks on an answer that is not whole. */
export function caveat(notices: string): Content {
    return notices && banner("warning", "This may be incomplete.", said(notices));
}

export interface Page<T> {
    value: T[];
    notices: string;
}

export function paged<T>(
    text: string,
    load: (range: { skip: number; count: number }, signal: AbortSignal) => Promise<Page<T>>,
    draw: (items: T[]) => Content,
    empty: Content,
): HTMLElement {
    const element = html("div", { class: "stack", tabindex: -1 });
    const turn = (skip: number) => () => {
        show(skip);
        element.focus();
    };
    const show = (skip: number): HTMLElement => fill(element, loading(text, async signal => {
        const { value, notices } = await load({ skip, count: PAGE + 1 }, signal);
        const items = value.slice(0, PAGE), more = value.length > PAGE;
        return [
            caveat(notices),
            items.length ? draw(items) : empty,
            (more || skip > 0) && buttons(
                html("span", { class: "muted" }, `${skip + 1} to ${skip + items.length}`),
                skip > 0 && button("Previous page", turn(skip - PAGE)),
                more && button("Next page", turn(skip + PAGE))),
        ];
    }));
    return show(0);
}

/** The same for a list that is at hand. */
export function pagesOf<T>(all: T[], draw: (items: T[]) => Content, empty: Content = null): HTMLElement {
    return paged("Loading…", async ({ skip, count }) => ({ value: all.slice(skip, skip + count), notices: "" }),
        draw, empty);
}
