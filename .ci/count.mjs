// Reads vitest's JSON reports in a folder, repeats what failed, and prints the closing line.
import { readdirSync, readFileSync } from 'node:fs';
import { basename, join, relative } from 'node:path';

const MESSAGE_LINES = 8;
const MESSAGE_CHARACTERS = 700;

const [folder, failedSteps] = process.argv.slice(2);
const reports = readdirSync(folder).map((name) => ({
  suite: basename(name, '.json'),
  ...JSON.parse(readFileSync(join(folder, name), 'utf8')),
}));

function printFailure(where, message) {
  console.log(`FAILED ${where}`);
  for (const line of message.slice(0, MESSAGE_CHARACTERS).split('\n', MESSAGE_LINES)) console.log(`  ${line}`);
}

// The end of a long log is often all that is kept of it.
for (const { suite, testResults } of reports) {
  for (const { name, message, assertionResults } of testResults) {
    const file = `${suite}: ${relative('.', name)}`;
    if (message) printFailure(file, message);
    for (const { status, fullName, failureMessages } of assertionResults) {
      if (status === 'failed') printFailure(`${file} > ${fullName}`, failureMessages.join('\n'));
    }
  }
}

const sum = (key) => reports.reduce((total, report) => total + report[key], 0);
const failed = Math.max(sum('numFailedTests'), Number(failedSteps));
console.log(`${sum('numPassedTests')} passed, ${failed} failed`);
