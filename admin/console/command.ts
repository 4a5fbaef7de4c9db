// SPDX-License-Identifier: BSD-3-Clause
// The console's only way to the machine: `redoubt`, by argument vector and never through a shell.

export type Options = Record<string, string | number | boolean>;

/** The command could not be run, or gave no answer. `problem` is Cockpit's word for why. */
export class Failure extends Error {
    constructor(message: string, readonly problem: string | null = null) {
        super(message);
    }
}

interface Outcome {
    status: number;
    output: string;
    notices: string;
}

/** No name can pass for an option: a value is joined to its option, and operands follow `--`. */
export function wordsOf(command: string, operands: string[], options: Options = {}): string[] {
    const flags = Object.entries(options)
        .filter(([, value]) => value !== false)
        .map(([name, value]) => (value === true ? `--${name}` : `--${name}=${value}`));
    return [...command.split(" "), ...flags, "--", ...operands];
}

function spawn(words: string[], signal?: AbortSignal): Promise<Outcome> {
    return new Promise((resolve, reject) => {
        const process = cockpit.spawn(["redoubt", ...words], { superuser: "require", err: "message" });
        signal?.addEventListener("abort", () => process.close("cancelled"));
        process.then(
            (output, notices) => resolve({ status: 0, output, notices: notices ?? "" }),
            (error, output) => {
                if (error.exit_status === null)
                    reject(new Failure(error.message, error.problem));
                else
                    resolve({ status: error.exit_status, output: output ?? "", notices: error.message });
            },
        );
    });
}

/** Whatever the exit status: a command that finds damage still has its answer. */
export async function query<T>(
    command: string, operands: string[], options: Options = {}, signal?: AbortSignal,
): Promise<{ value: T; notices: string }> {
    const { output, notices } = await spawn(wordsOf(command, operands, { ...options, json: true }), signal);
    try {
        return { value: JSON.parse(output) as T, notices: /^redoubt:/.test(notices) ? notices : "" };
    } catch (_) {
        throw new Failure(notices);
    }
}

export async function ask<T>(
    command: string, operands: string[], options: Options = {}, signal?: AbortSignal,
): Promise<T> {
    return (await query<T>(command, operands, options, signal)).value;
}

/** For a command that has nothing to report but its success. */
export async function act(
    command: string, operands: string[], options: Options = {}, signal?: AbortSignal,
): Promise<void> {
    const { status, notices } = await spawn(wordsOf(command, operands, options), signal);
    if (status !== 0)
        throw new Failure(notices);
}

/** Cockpit streams the command's output to the browser's downloads, so it may be of any size. */
export function download(words: string[], fileName: string): void {
    const hex = (digits: number) => (letter: string) =>
        letter.charCodeAt(0).toString(16).padStart(digits, "0");
    const name = encodeURIComponent(fileName).replace(/['()*]/g, letter => `%${hex(2)(letter)}`);
    const channel = JSON.stringify({
        payload: "stream",
        binary: "raw",
        spawn: ["redoubt", ...words],
        err: "ignore",
        superuser: "require",
        host: cockpit.transport.host,
        external: {
            "content-disposition": `attachment; filename*=UTF-8''${name}`,
            "content-type": "application/octet-stream",
        },
    }).replace(/[^ -~]/g, letter => `\\u${hex(4)(letter)}`);
    const link = document.createElement("a");
    const path = new URL(cockpit.transport.uri(`channel/${cockpit.transport.csrf_token}`)).pathname;
    link.href = `${path}?${btoa(channel)}`;
    link.download = "";
    link.click();
}
