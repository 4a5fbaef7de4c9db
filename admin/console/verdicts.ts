// SPDX-License-Identifier: BSD-3-Clause
// What a snapshot's verdict means to a reader.
import { Tone, marked } from "./elements.js";
import { Snapshot } from "./reports.js";

interface Meaning {
    tone: Tone;
    words: string;
    gravity: number;
}

const MEANINGS: Record<string, Meaning> = {
    clean: { tone: "good", words: "No new damage", gravity: 0 },
    doubtful: { tone: "warning", words: "Some new damage", gravity: 1 },
    suspect: { tone: "danger", words: "Suspect: damaged, or taken in an alarm", gravity: 2 },
    blind: { tone: "info", words: "Cannot be checked", gravity: 0 },
};

export function meaningOf({ verdict }: Pick<Snapshot, "verdict">): Meaning {
    return MEANINGS[verdict] ?? { tone: "info", words: "Not checked", gravity: 0 };
}

export function verdictMark(snapshot: Pick<Snapshot, "verdict">): HTMLElement {
    const { tone, words } = meaningOf(snapshot);
    return marked(tone, words);
}
