// SPDX-License-Identifier: BSD-3-Clause
// A modal dialog. The browser keeps the focus inside, and closes it on Escape.
import { Content, button, buttons, fill, html, refocus } from "./elements.js";
import { loading, spinner, trouble } from "./loading.js";

export class Dialog {
    private readonly element = html("dialog", { "aria-labelledby": "dialog-title" });
    private readonly title = html("h2", { id: "dialog-title", tabindex: -1 });
    private readonly body = html("div", { class: "stack" });

    constructor(title: Content) {
        const opener = document.activeElement;
        document.body.append(fill(this.element, fill(this.title, title), this.body));
        this.element.onclose = () => {
            this.element.remove();
            if (opener)
                refocus(opener, document.body);
        };
        this.element.showModal();
    }

    close(): void {
        this.element.close();
    }

    /** The focus goes to the title, so that no stray Enter confirms a plan unread. */
    private show(...content: Content[]): void {
        fill(this.body, content);
        this.title.focus();
    }

    /** `work` ends by calling another method. */
    wait(text: string, work: (signal: AbortSignal) => Promise<void>): void {
        this.show(loading(text, async signal => void await work(signal)),
            buttons(button("Cancel", () => this.close(), "plain")));
    }

    tell(...content: Content[]): void {
        this.show(content, buttons(button("Close", () => this.close())));
    }

    /** `confirm` may go on to tell something; otherwise the dialog closes after it. */
    offer(content: Content, label: string, confirm: () => Promise<void>, kind = "primary"): void {
        const outcome = html("div");
        const submit = html("button", { type: "submit", class: kind }, label);
        const form = html("form", { class: "stack" }, content, outcome,
            buttons(submit, button("Cancel", () => this.close(), "plain")));
        form.onsubmit = async event => {
            event.preventDefault();
            submit.disabled = true;
            fill(outcome, spinner("One moment…"));
            try {
                await confirm();
                if (form.isConnected)
                    this.close();
            } catch (error) {
                fill(outcome, trouble(error));
                submit.disabled = false;
                submit.focus();
            }
        };
        this.show(form);
    }
}
