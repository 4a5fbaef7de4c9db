// SPDX-License-Identifier: BSD-3-Clause
// As much of Cockpit's base1/cockpit.js as the console uses. Debian packages no types for it.

interface SpawnError {
    problem: string | null;
    exit_status: number | null;
    message: string;
}

interface Spawned {
    then(
        done: (output: string, errors: string | undefined) => void,
        failed: (error: SpawnError, output: string | undefined) => void,
    ): void;
    close(problem: string): void;
}

declare const cockpit: {
    spawn(argv: string[], options: { superuser: "require"; err: "message" }): Spawned;
    hidden: boolean;
    onvisibilitychange: (() => void) | null;
    jump(path: string): void;
    transport: {
        host: string;
        csrf_token: string;
        uri(suffix: string): string;
        control(command: string, options: object): void;
    };
};
