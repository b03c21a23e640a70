// Starts `tensorlint server` in the selected Python environment. The server does the rest.

const { execFile } = require("node:child_process");
const { existsSync } = require("node:fs");
const path = require("node:path");
const { promisify } = require("node:util");
const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

const IS_WINDOWS = process.platform === "win32";
const DOCUMENTS = ["file", "untitled", "vscode-notebook-cell"].map((scheme) => ({
  scheme,
  language: "python",
}));

let client;
let lastStart = Promise.resolve();

async function activate(context) {
  const output = vscode.window.createOutputChannel("tensorlint");
  const environments = await pythonEnvironments(output);
  // One start at a time, or two quick changes would leave two servers.
  const restart = () => {
    lastStart = lastStart
      .then(() => start(context, environments, output))
      .catch((error) => output.appendLine(String(error)));
    return lastStart;
  };
  context.subscriptions.push(
    output,
    vscode.commands.registerCommand("tensorlint.restart", restart),
    vscode.workspace.onDidChangeConfiguration((change) => {
      if (change.affectsConfiguration("tensorlint")) restart();
    }),
  );
  if (environments) {
    context.subscriptions.push(environments.onDidChangeActiveEnvironmentPath(restart));
  }
  await restart();
}

async function deactivate() {
  const running = client;
  client = undefined;
  if (running?.isRunning()) await running.dispose();
}

async function pythonEnvironments(output) {
  try {
    return (await vscode.extensions.getExtension("ms-python.python")?.activate())?.environments;
  } catch (error) {
    output.appendLine(`The Python extension did not start: ${error}`);
  }
}

async function start(context, environments, output) {
  await deactivate();
  const python = await interpreter(environments);
  // Python imports from its working directory, so that must not be the user's project.
  const options = { cwd: context.extensionPath };
  const server = { command: python, args: ["-m", "tensorlint", "server"], options };
  try {
    await promisify(execFile)(python, ["-c", "import tensorlint.server, pygls"], options);
  } catch (error) {
    output.appendLine(error.message);
    sayMissing(python, error, environments);
    return;
  }
  client = new LanguageClient("tensorlint", server, {
    documentSelector: DOCUMENTS,
    outputChannel: output,
  });
  await client.start();
}

async function interpreter(environments) {
  const folder = vscode.workspace.workspaceFolders?.[0]?.uri;
  const configured = vscode.workspace.getConfiguration("tensorlint").get("interpreter");
  if (configured) {
    const expanded = configured.replace("${workspaceFolder}", folder?.fsPath ?? "");
    const isName = path.basename(expanded) === expanded;
    return isName ? expanded : path.resolve(folder?.fsPath ?? "", expanded);
  }
  const selected = environments?.getActiveEnvironmentPath(folder);
  const resolved = selected && (await environments.resolveEnvironment(selected));
  if (resolved?.executable.uri) return resolved.executable.uri.fsPath;
  const program = IS_WINDOWS ? "Scripts/python.exe" : "bin/python";
  const local = folder && path.join(folder.fsPath, ".venv", program);
  if (local && existsSync(local)) return local;
  return IS_WINDOWS ? "python" : "python3";
}

async function sayMissing(python, error, environments) {
  const message =
    error.code === "ENOENT"
      ? `tensorlint is not running: there is no Python at ${python}.`
      : `tensorlint is not running: install tensorlint[server] for ${python}.`;
  const isConfigured = vscode.workspace.getConfiguration("tensorlint").get("interpreter");
  const choices = {
    "Choose a Python":
      environments && !isConfigured
        ? ["python.setInterpreter"]
        : ["workbench.action.openSettings", "tensorlint.interpreter"],
    "Try again": ["tensorlint.restart"],
  };
  const choice = await vscode.window.showWarningMessage(message, ...Object.keys(choices));
  if (choice) await vscode.commands.executeCommand(...choices[choice]);
}

module.exports = { activate, deactivate };
