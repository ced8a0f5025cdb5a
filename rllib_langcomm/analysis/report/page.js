"use strict";

const STEP_INTERVAL_MS = 1200;

// Strings are appended as text nodes, so they are never parsed as markup.
function createElement(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

function renderTile([label, [red, green, blue]]) {
  const tile = createElement("div", "", label === "." ? "" : label);
  const luminance = 0.3 * red + 0.6 * green + 0.1 * blue;
  tile.style.background = `rgb(${red} ${green} ${blue})`;
  tile.style.color = luminance < 145 ? "white" : "";
  return tile;
}

function renderBoard(container, rows, tiles) {
  const tileSize = Math.max(24, Math.min(52, 270 / rows.length));
  container.style.gridTemplateColumns = `repeat(${rows[0].length}, auto)`;
  container.style.setProperty("--tile-size", `${tileSize}px`);
  container.replaceChildren(...rows.flat().map((tileIndex) => renderTile(tiles[tileIndex])));
}

function renderAgentStep({ agent, action, code, observation, translation = "", isSentence, isWrong }) {
  return createElement(
    "div",
    isWrong ? "agent-step wrong" : "agent-step",
    createElement("span", "action", action),
    createElement("b", "", agent),
    createElement(
      "div",
      "message",
      createElement("code", "", code),
      createElement("span", "translation", isSentence ? `“${translation}”` : translation),
      isWrong ? createElement("mark", "", "wrong") : "",
    ),
    createElement("div", "secondary", observation),
  );
}

function initializePlayer(player) {
  const findElement = (selector) => player.querySelector(selector);
  const { tiles, episodes } = JSON.parse(findElement("script").textContent);
  const [episodeSelect, slider] = [findElement("select"), findElement("input")];
  let intervalId = null;

  function renderStep(step) {
    const { frames, ending } = episodes[episodeSelect.selectedIndex];
    const lastStep = frames.length - 1;
    const isLastStep = step === lastStep;
    const { board, agentSteps } = frames[step];
    slider.max = lastStep;
    slider.value = step;
    findElement("output").textContent = isLastStep ? "End" : `Step ${step + 1} of ${lastStep}`;
    findElement(".back").disabled = step === 0;
    findElement(".next").disabled = isLastStep;
    if (board) renderBoard(findElement(".board"), board, tiles);
    const children = isLastStep
      ? [createElement("div", "agent-step", ending)]
      : agentSteps.map(renderAgentStep);
    findElement(".agent-steps").replaceChildren(...children);
    if (isLastStep) pausePlayback();
  }

  function pausePlayback() {
    clearInterval(intervalId);
    intervalId = null;
    findElement(".play").textContent = "Play";
  }

  function startPlayback() {
    if (slider.value === slider.max) renderStep(0);
    intervalId = setInterval(() => renderStep(slider.valueAsNumber + 1), STEP_INTERVAL_MS);
    findElement(".play").textContent = "Pause";
  }

  function seekToStep(step) {
    pausePlayback();
    renderStep(step);
  }

  episodeSelect.append(...episodes.map((_, index) => new Option(`Episode ${index + 1}`)));
  episodeSelect.onchange = () => seekToStep(0);
  slider.oninput = () => seekToStep(slider.valueAsNumber);
  findElement(".back").onclick = () => seekToStep(slider.valueAsNumber - 1);
  findElement(".next").onclick = () => seekToStep(slider.valueAsNumber + 1);
  findElement(".play").onclick = () => (intervalId === null ? startPlayback() : pausePlayback());
  renderStep(0);
}

function initializeFilter(dictionary) {
  dictionary.querySelector("input").oninput = ({ target }) => {
    for (const row of dictionary.querySelectorAll("tbody tr")) {
      row.hidden = !row.textContent.toLowerCase().includes(target.value.toLowerCase());
    }
  };
}

document.querySelectorAll(".player").forEach(initializePlayer);
document.querySelectorAll(".dictionary").forEach(initializeFilter);
