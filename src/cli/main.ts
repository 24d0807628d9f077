#!/usr/bin/env node
// Before anything else is loaded: with no handler, Node opens its debugger on USR1.
process.on('SIGUSR1', () => {});

const { main } = await import('./program.ts');
process.exitCode = await main(process.argv.slice(2));
