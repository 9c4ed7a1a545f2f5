module.exports = { isShort: (output) => output.length < 5 };
