document.querySelectorAll(".arithmatex").forEach((equation) => renderMathInElement(equation));
