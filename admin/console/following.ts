// SPDX-License-Identifier: BSD-3-Clause
// Parts of a view that keep up with their volume, while the rest stays as the reader left it.
import { Content, html, update } from "./elements.js";
import { OpenVolume } from "./machine.js";

const followers = new Map<HTMLElement, (volume: OpenVolume) => void>();

/** It is drawn anew whenever `stateOf` gives something else. */
export function following(
    first: OpenVolume, stateOf: (volume: OpenVolume) => unknown, draw: (volume: OpenVolume) => Content,
): HTMLElement {
    const element = html("div", { class: "stack" }, draw(first));
    let drawnFor = JSON.stringify(stateOf(first));
    followers.set(element, volume => {
        const state = JSON.stringify(stateOf(volume));
        if (state !== drawnFor)
            update(element, draw(volume));
        drawnFor = state;
    });
    return element;
}

export function tellFollowers(volume: OpenVolume): void {
    for (const [element, follow] of followers)
        if (element.isConnected)
            follow(volume);
        else
            followers.delete(element);
}
