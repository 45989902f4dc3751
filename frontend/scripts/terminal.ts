// The terminal. It is a bundle of its own, so that only a page that shows one loads xterm.js.

import { findElement } from "./dom.ts";
import { JobTerminal } from "./terminal/job.ts";
import { ShellTerminal } from "./terminal/shells.ts";

const section = findElement(document, "#terminal");
if (section.dataset.job) new JobTerminal(section).start();
else new ShellTerminal(section).start();
