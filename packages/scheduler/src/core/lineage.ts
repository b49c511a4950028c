import { sizeOf } from "@tsworker/protocol";
import { addInput, addTask, connect, dropUser, settle } from "./graph.ts";
import { Call, historyOf, Task, Vertex, type State, type Worker } from "./state.ts";
import { addHolder, giveKey, holdValue, unwant, Value, type Ingredient, type Recipe } from "./values.ts";

/** Past either bound the scheduler stores a result, and forgets how it was made. They also bound what a loss repeats. */
const DEEPEST_LINEAGE = 100;
const HEAVIEST_LINEAGE_BYTES = 32 * 2 ** 20;

/** A copy of a result is worth its transfer only if it frees several times its size. */
const WORTH_FACTOR = 4;

/** About what a value and its recipe take in the scheduler. */
const RECIPE_BYTES = 2048;

/** No client knows of a remake or its call. */
const NO_LOCAL_ID = -1;

/** Settles a task whose large result stays on `worker`. One that cannot run again settles once the scheduler has a copy. */
export function keepResult(state: State, worker: Worker, task: Task, bytes: number): void {
  const { rerun, actor } = task.call.policy;
  const remade = task.history?.remakes;
  const value = remade ?? new Value(bytes);
  // Its size may change. Those who still want it will say so again.
  for (const wanter of value.wanters) unwant(state, value, wanter);
  value.bytes = bytes;
  giveKey(state, value, task.id);
  addHolder(state, value, worker);
  if (!remade) holdValue(state, task, value);
  if (!rerun || actor) {
    value.mustStore = true;
    value.maker = task;
    task.state = "securing";
    return;
  }
  if (!remade) {
    const { depth, weight } = (value.recipe = recipeOf(task));
    value.mustStore = depth > DEEPEST_LINEAGE || weight > HEAVIEST_LINEAGE_BYTES + WORTH_FACTOR * bytes;
  }
  settle(state, task, false, [bytes]);
}

/** Queues a task that makes a lost value again. Inputs that are gone too are remade in turn, when it is placed. */
export function remake(state: State, value: Value, { call: spec, shared, args, own, attempt, futures }: Recipe): void {
  state.outbox.toSession(spec.session, { type: "lost", ids: futures });
  const call = new Call(state.nextId++, spec.session, { ...spec, id: NO_LOCAL_ID }, spec.timing);
  addIngredients(state, call, shared);
  connect(state, spec.session, call, null);
  const task = (value.remake = new Task(state.nextId++, NO_LOCAL_ID, call, args));
  task.attempt = attempt + 1;
  historyOf(task).remakes = value;
  state.remakes.add(task);
  addIngredients(state, task, own);
  addTask(state, task, null);
  dropUser(state, call);
}

export function dropRecipe(state: State, value: Value): void {
  for (const ancestor of value.recipe ? ancestorsIn(value.recipe) : []) {
    ancestor.heirs -= 1;
    state.changedValues.add(ancestor);
  }
  value.recipe = undefined;
}

export function ancestorsIn({ shared, own }: Recipe): Value[] {
  return [...shared, ...own].flatMap(({ value }) => value ?? []);
}

function recipeOf(task: Task): Recipe {
  const { session, name, functionKey, body, policy, timing, ingredients } = task.call;
  const own = ingredientsOf(task);
  const recipe: Recipe = {
    call: { session, name, functionKey, body, policy, timing },
    shared: (task.call.ingredients ??= ingredientsOf(task.call)),
    args: task.payload,
    own,
    attempt: task.attempt,
    futures: [task.localId],
    depth: 1,
    weight: RECIPE_BYTES + sizeOf(task.payload) + (ingredients ? 0 : sizeOf(body)),
  };
  for (const { payload } of ingredients ? own : [...own, ...recipe.shared]) recipe.weight += sizeOf(payload);
  // Each weight passes to one heir only, or it would double at every diamond in the graph.
  for (const ancestor of ancestorsIn(recipe)) {
    const older = ancestor.recipe;
    if (older && !ancestor.mustStore) {
      recipe.depth = Math.max(recipe.depth, older.depth + 1);
      recipe.weight += older.weight;
      older.weight = 0;
    } else if (!older && ancestor.heirs === 0) recipe.weight += ancestor.bytes;
    ancestor.heirs += 1;
  }
  return recipe;
}

function ingredientsOf({ links }: Vertex): Ingredient[] {
  return (
    links?.inputs.map(({ localId, state, payload, links }) => ({ localId, state, payload, value: links?.value })) ?? []
  );
}

function addIngredients(state: State, user: Vertex, ingredients: Ingredient[]): void {
  for (const { localId, value, ...outcome } of ingredients) {
    const input = Object.assign(new Vertex(state.nextId++, localId), outcome);
    if (value) holdValue(state, input, value);
    addInput(user, input);
    dropUser(state, input);
  }
}
