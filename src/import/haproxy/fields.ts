/** Rules that change header fields. */
import { FRAMING_FIELD, TOKEN } from '../../config/values.ts';
import { oneOrMany, type Section } from '../draft.ts';
import { Untranslatable } from './model.ts';
import { type Action, type FieldEdit, type FieldEdits, next, type Passage, type Scope, withEntry } from './passage.ts';

function edited({ passage, side }: Scope, name: string, change: (edit: FieldEdit) => FieldEdit): Passage {
  const key = name.toLowerCase();
  const edit = change(passage[side].get(key) ?? { name, cleared: false, values: [] });
  return { ...passage, [side]: withEntry(passage[side], key, edit) };
}

/** `value` gives a template. Without it, the field is removed. */
export function editField(name: string, replaces: boolean, value?: (scope: Scope) => string): Action {
  const editable = TOKEN.test(name) && !FRAMING_FIELD.test(name);
  const isHost = name.toLowerCase() === 'host';
  return {
    act(scope) {
      if (!editable) throw new Untranslatable(`no rule of Ballast's may touch "${name}"`);
      const values = value ? [value(scope)] : [];
      const change = (edit: FieldEdit) =>
        replaces || isHost ? { name, cleared: true, values } : { ...edit, values: [...edit.values, ...values] };
      return next(edited(scope, name, change));
    },
    fallback(scope) {
      if (!editable || scope.side === 'response') return scope.passage;
      if (!replaces || isHost) return edited(scope, name, (edit) => ({ ...edit, opaque: true }));
      // The server may believe this field, so the client's own must not reach it.
      scope.source.ledger.unsupported(scope.line, `the client's ${name} is removed all the same`);
      return edited(scope, name, () => ({ name, cleared: true, values: [], opaque: true }));
    },
  };
}

export function replaceInField(name: string): Action {
  return {
    act() {
      throw new Untranslatable("Ballast cannot edit inside a field's value");
    },
    fallback: (scope) => edited(scope, name, (edit) => ({ ...edit, opaque: true })),
  };
}

export function headerRules(edits: FieldEdits): Section {
  const all = [...edits.values()];
  const added = all.map(({ name, cleared, values }) => [name, oneOrMany(values.slice(Number(cleared)))]);
  return {
    remove: oneOrMany(all.filter(({ cleared, values }) => cleared && values.length === 0).map(({ name }) => name)),
    set: Object.fromEntries(all.filter(({ cleared }) => cleared).map(({ name, values }) => [name, values[0]])),
    add: Object.fromEntries(added),
  };
}
